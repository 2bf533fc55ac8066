// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The unreliable datagram (UD) service, which QP0 and QP1 use too.

use crate::{config::QpConfig, Context, PortParams, QpError, RxDrop, TxDrop, Wire};
use rhfi_verbs::{
    AhAttr, Buffer, ImmOrIeth, QpType, Queues, RecvWc, SendWr, UdDest, WcSource, WcStatus,
};
use rhfi_wire::{
    header::{Deth, Grh, ImmDt},
    opcode::{Opcode, With},
    packet::{Format, GlobalRoute, Headers, UD_SEND_ONLY},
    Gid, Layout, QKey, Qpn,
};

/// Why a UD send WQE puts no packet on the link.
pub(crate) enum Unsent {
    /// The message is above the MTU of its VL, and the WQE fails.
    ///
    /// C10-93.1.1 (rxe_req.c `rxe_requester`) asks for a silent success. Like hfi1, whose qp.c
    /// `hfi1_setup_wqe` refuses such a WQE, this transport tells the consumer instead.
    TooLong,
    /// The port cannot route it. The WQE succeeds, as for any datagram that is lost.
    Discarded(TxDrop),
}

/// The headers for a UD send WQE, but for the PSN.
pub(crate) fn headers<Q: Queues, W: Wire<Q>>(
    cx: &Context<'_, Q, W>,
    qp: &QpConfig,
    wqe: &SendWr,
    dest: &UdDest,
    imm_data: Option<u32>,
) -> Result<Headers, Unsent> {
    // QP0 and QP1 serve every partition, so each of their WQEs names its own.
    let pkey_index = if qp.qp_type == QpType::Ud {
        qp.attr.pkey_index
    } else {
        dest.pkey_index
    };
    let route = cx
        .port
        .route(qp.qp_type, &dest.address, pkey_index)
        .map_err(Unsent::Discarded)?;
    if !cx.fits(route.sc, wqe.len as usize) {
        return Err(Unsent::TooLong);
    }
    // A Q_Key with its top bit set stands for the QP's own: IBA 10.2.5, hfi1 ud.c
    // `hfi1_make_bth_deth`.
    let qkey = if dest.qkey.is_controlled() {
        qp.attr.qkey
    } else {
        dest.qkey
    };
    let opcode = Opcode {
        word: imm_data.map_or(With::None, |_| With::Immediate),
        ..UD_SEND_ONLY
    };
    Ok(Headers {
        route,
        opcode: opcode.raw(),
        solicited: wqe.solicited,
        dest_qp: dest.qp,
        deth: Deth {
            qkey,
            source_qp: qp.qpn,
        },
        word: ImmDt {
            value: imm_data.unwrap_or(0),
        },
        payload_len: wqe.len as usize,
        ..Headers::default()
    })
}

impl PortParams {
    /// The headers of an SMP of `len` bytes that the port's own SMA sends from QP0, such as a trap.
    pub fn smp_headers(
        &self,
        to: &AhAttr,
        dest_qp: Qpn,
        pkey_index: u16,
        len: usize,
    ) -> Option<Headers> {
        Some(Headers {
            route: self.route(QpType::Smi, to, pkey_index).ok()?,
            opcode: UD_SEND_ONLY.raw(),
            dest_qp,
            payload_len: len,
            ..Headers::default()
        })
    }
}

/// The GRH for the receive buffer. A work completion has only 16 bits for the SLID, so a 16B
/// packet that has no GRH is given one whose SGID holds the SLID: hfi1 ud.c `hfi1_ud_rcv`.
fn grh_for_consumer(port: &PortParams, headers: &Headers) -> Option<GlobalRoute> {
    let route = &headers.route;
    route
        .global
        .or((route.format == Format::B16).then(|| GlobalRoute {
            source: Gid::of_lid(port.gid.prefix, route.slid),
            dest: port.gid,
            hop_limit: 1,
            ..GlobalRoute::default()
        }))
}

/// Delivers a datagram to the next receive WQE. After an error the QP must go to its error state.
pub(crate) fn receive<Q: Queues, W: Wire<Q>>(
    cx: &mut Context<'_, Q, W>,
    qp: &QpConfig,
    headers: &Headers,
    opcode: Opcode,
    source: WcSource,
    payload: Q::Data<'_>,
) -> Result<(), QpError> {
    // QP0 takes any Q_Key: IBA 9.6.1.4.1, hfi1 ud.c `hfi1_ud_rcv`. QP1 has a fixed one:
    // rxe_recv.c `check_keys`.
    let qkey = match qp.qp_type {
        QpType::Smi => headers.deth.qkey,
        QpType::Gsi => QKey::GSI,
        _ => qp.attr.qkey,
    };
    if headers.deth.qkey != qkey {
        cx.drop_rx(headers, RxDrop::QKey);
        return Ok(());
    }
    // The buffer starts with room for a GRH, whether or not there is one. A WQE that is too short
    // is kept for the next datagram, so that no sender can stop the QP: hfi1 ud.c `hfi1_ud_rcv`.
    let byte_len = headers.payload_len.saturating_add(Grh::LEN) as u32;
    let fits = cx.fits(headers.route.sc, headers.payload_len);
    let dropped = match fits.then(|| cx.queues.claim_receive()) {
        None => Some(RxDrop::Mtu),
        Some(None) => Some(RxDrop::NoRecvWqe),
        Some(Some(len)) => (len < byte_len).then_some(RxDrop::RecvWqeTooShort),
    };
    if let Some(reason) = dropped {
        cx.drop_rx(headers, reason);
        return Ok(());
    }

    let global = grh_for_consumer(cx.port, headers);
    let mut grh = [0; Grh::LEN];
    let written = global
        .map_or(Ok(()), |global| {
            headers.grh(&global).emit(&mut grh);
            cx.queues.write(Buffer::Receive, 0, grh.as_slice().into())
        })
        .and_then(|()| cx.queues.write(Buffer::Receive, Grh::LEN as u32, payload));
    let wc = RecvWc {
        len: byte_len,
        written: false,
        tag: if opcode.word == With::Immediate {
            ImmOrIeth::Immediate(headers.word.value)
        } else {
            ImmOrIeth::None
        },
        solicited: headers.solicited,
        has_grh: global.is_some(),
        sender: WcSource {
            qp: headers.deth.source_qp,
            ..source
        },
    };
    cx.queues
        .complete_receive(written.map(|()| &wc).map_err(|_| WcStatus::LocalProtection));
    written.map_err(|_| QpError::RecvWqe(WcStatus::LocalProtection))
}
