// SPDX-License-Identifier: MIT

//! The checks that each arriving packet gets, and the receive counters.

use super::{steering::Steering, Adapter, Host};
use crate::{
    cable::Frame,
    packet::{Format, LinkHeader, Packet},
};
use rhfi_chip::{dc::*, rxe::*, Reg};
use rhfi_wire::{
    header::Bth,
    kdeth::{self, Kdeth, TidCtrl},
    Layout, PortState, Sc, Vl, DWORD, FLIT,
};

/// A packet in the chip's receive buffer, where it still holds its sender's link credits.
pub(super) struct IngressPacket {
    pub(super) frame: Frame,
    /// The [`Vl::index`] of the VL that it waits in.
    pub(super) vl_index: usize,
    /// The receive context that it was steered to.
    pub(super) ctxt: usize,
    /// The bytes that go to the rcvhdrq. The rest go to an eager or an expected buffer.
    pub(super) header_len: usize,
    /// The fields of its RHF that do not depend on where it is placed.
    pub(super) rhf: Rhf,
    /// The headers of a KDETH packet that has passed their checks.
    pub(super) kdeth: Option<(Bth, Kdeth)>,
}

impl IngressPacket {
    /// What lies between the headers and the ICRC.
    pub(super) fn payload(&self) -> &[u8] {
        &self.frame.packet.before_icrc()[self.header_len..]
    }
}

/// Where a packet goes and as what: [`IngressPacket`] without the packet.
struct Class {
    ctxt: usize,
    header_len: usize,
    rcv_type: RcvType,
    kdeth: Option<(Bth, Kdeth)>,
}

impl<H: Host> Adapter<H> {
    /// Checks, counts and steers a packet. Returns `None` to drop it.
    pub(super) fn classify(&mut self, mut frame: Frame) -> Option<IngressPacket> {
        let packet = &frame.packet;
        let Some((header, header_len)) = packet.link_header().zip(self.header_len(packet)) else {
            self.count_rcv_error(RxeCounter::ShortErrors, DccErrPortRcvErrCnt);
            return None;
        };
        let vl = self.sc2vlnt(header.sc);
        let vl_is_up = vl == Vl::VL15 || self.link.logical >= PortState::Armed;
        let Some(vl_index) = vl.index().filter(|_| vl_is_up && self.accepts(vl, &header)) else {
            self.regs.count(DccErrDroppedPktCnt, 1);
            return None;
        };
        self.count_received(vl_index, packet, &header);

        let mut errors = self.rhf_errors(&frame, &header);
        let mut class = None;
        if packet.is_kdeth(self.regs.get(RcvBthQp)) {
            match self.classify_kdeth(packet, vl, &header) {
                Ok(kdeth) => class = Some(kdeth?),
                Err(code) if errors == Rhf::ZERO => errors = Rhf::RCV_TYPE_ERR.put(code),
                Err(_) => {}
            }
        }
        let class = class.or_else(|| {
            let rcv_type = match packet.format {
                Format::Bypass => RcvType::Bypass,
                Format::InfiniBand { .. } if errors == Rhf::ZERO => RcvType::Ib,
                Format::InfiniBand { .. } => RcvType::Error,
            };
            Some(Class {
                ctxt: self.steer(packet, RcvType::Ib, vl, &header)?.ctxt,
                header_len,
                rcv_type,
                kdeth: None,
            })
        })?;

        let rhf = errors
            | Rhf::RCV_TYPE.put(class.rcv_type.raw())
            | Rhf::PKT_LEN.put(packet.bytes.len() / DWORD)
            | Rhf::SC4.put(packet.format == Format::InfiniBand { sc4: true });
        if class.kdeth.is_some() {
            frame.packet.clear_hcrc();
        }
        Some(IngressPacket {
            frame,
            vl_index,
            ctxt: class.ctxt,
            header_len: class.header_len,
            rhf,
            kdeth: class.kdeth,
        })
    }

    /// Checks and steers a packet that has the KDETH prefix. Returns `None` to drop it, and an
    /// [`Rhf::RCV_TYPE_ERR`] if its header cannot be trusted to name a context.
    fn classify_kdeth(
        &mut self,
        packet: &Packet,
        vl: Vl,
        header: &LinkHeader,
    ) -> Result<Option<Class>, u8> {
        let (common, kdeth) = packet
            .common()
            .zip(packet.kdeth())
            .ok_or(KHDR_MIN_LEN_ERR)?;
        if !packet.has_good_hcrc() {
            return Err(KHDR_HCRC_ERR);
        }
        if Kdeth::VERSION.get(kdeth) != kdeth::VERSION {
            return Err(KHDR_KVER_ERR);
        }
        let kind = match Kdeth::TID_CTRL.get(kdeth) {
            TidCtrl::Eager => RcvType::Eager,
            _ => RcvType::Expected,
        };
        let steering = self.steer(packet, kind, vl, header);
        let Some(Steering { ctxt, by_rsm }) =
            steering.filter(|it| self.rcv_ctxt_is_enabled(it.ctxt))
        else {
            return Ok(None);
        };

        let dwords = (self.regs.get(RcvHdrSize(ctxt)) & MAX_HDR_SIZE) as usize;
        let header_len = common.bth_offset() + Bth::LEN + dwords * DWORD;
        if header_len > packet.before_icrc().len() {
            return Err(KHDR_MIN_LEN_ERR);
        }
        Ok(Some(Class {
            ctxt,
            header_len,
            // `init_fecn_handling` has a rule only to make expected packets eager.
            rcv_type: if by_rsm { RcvType::Eager } else { kind },
            kdeth: Some((common.bth, kdeth)),
        }))
    }

    /// Whether the DLID is this port's, as `set_lidlmc` has set it, or one that is not checked.
    fn accepts(&self, vl: Vl, header: &LinkHeader) -> bool {
        let config = self.regs.get(DccCfgPortConfig1);
        let target = DccCfgPortConfig1::TARGET_DLID.get(config).get();
        let mask = u32::from(DccCfgPortConfig1::DLID_MASK.get(config));
        let checked = header
            .dlid
            .filter(|dlid| vl != Vl::VL15 && dlid.is_unicast());
        checked.is_none_or(|dlid| (dlid.get() ^ target) & mask == 0)
    }

    /// How much of `packet` goes to the rcvhdrq, unless it is shorter than that.
    fn header_len(&self, packet: &Packet) -> Option<usize> {
        let len = match packet.format {
            Format::InfiniBand { .. } => packet.common()?.payload_offset(),
            Format::Bypass => RcvBypass::HDR_SIZE.get(self.regs.get(RcvBypass)) * DWORD,
        };
        (len <= packet.before_icrc().len()).then_some(len)
    }

    /// The VL that packets of `sc` are received on, from the table that `set_sc2vlnt` writes.
    fn sc2vlnt(&self, sc: Sc) -> Vl {
        let (low, sc4) = sc.split();
        let entries = self.regs.get(DccCfgScVlTable(sc4.into()));
        Vl::new((entries >> (SC_VL_ENTRY_BITS * u32::from(low.get()))) as u8)
    }

    fn count_received(&mut self, vl_index: usize, packet: &Packet, header: &LinkHeader) {
        let len = packet.bytes.len();
        let (dwords, flits) = (len / DWORD, len.div_ceil(FLIT));
        self.stats.packets_received += 1;
        self.stats.packets_16b += u64::from(packet.format == Format::Bypass);
        for (counter, more) in [
            (RxeCounter::Packets.reg(), 1),
            (RxeCounter::Dwords.reg(), dwords),
            (DccPrfRcvPktsCnt, 1),
            (DccPrfRcvDataCnt, flits),
            (DccPrfVlRcvPktsCnt(vl_index), 1),
            (DccPrfVlRcvDataCnt(vl_index), flits),
            (DccPrfRcvMulticastCnt, header.multicast.into()),
        ] {
            self.regs.count(counter, more as u64);
        }
    }

    /// Counts a bad packet in the receive engine and in the link layer.
    fn count_rcv_error(&mut self, rxe_counter: RxeCounter, dcc_counter: Reg) {
        self.regs.count(rxe_counter.reg(), 1);
        self.regs.count(dcc_counter, 1);
    }

    /// Counts the first error that a packet has, and returns its bit of the RHF.
    fn rhf_errors(&mut self, frame: &Frame, header: &LinkHeader) -> Rhf {
        let (rxe_counter, dcc_counter, error) = if frame.ebp {
            (
                RxeCounter::BadPackets,
                DccErrRcvRemotePhyErrCnt,
                Rhf::DC_ERR,
            )
        } else if header.len != frame.packet.bytes.len() {
            (RxeCounter::LengthErrors, DccErrPortRcvErrCnt, Rhf::LEN_ERR)
        } else if !frame.packet.has_good_icrc() {
            (RxeCounter::IcrcErrors, DccErrPortRcvErrCnt, Rhf::ICRC_ERR)
        } else {
            return Rhf::ZERO;
        };
        self.count_rcv_error(rxe_counter, dcc_counter);
        error.mask()
    }
}
