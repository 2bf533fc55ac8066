// SPDX-License-Identifier: GPL-2.0

//! A QP's transmit path: the choice of PIO or SDMA for each packet, without reordering any.

use super::{
    engine::{Doorbells, Tx},
    iowait::IoWait,
    pio,
    sdma::Submitted,
    txreq::{TxError, TxReq},
};
use crate::{qpn::QpIndex, stats::SwCounter};
use rhfi_chip::{sdma::EngineMap, txe::Pbc};
use rhfi_trace::{trace, Path};
use rhfi_wire::{Qpn, Vl};

kernel_ext::module_params! {
    PIO_THRESHOLD: "pio_threshold" = 56,
        "Packets of up to this many bytes go by PIO, not by SDMA (default 56, which is one block)";
}

/// After a long packet, this many short ones in a row go by SDMA too, since a QP that changes
/// between the two has to wait for its last packet to leave.
const SDMA_HYSTERESIS: u8 = 16;

/// Stands for a packet in an SDMA engine.
#[derive(Clone, Copy)]
pub(crate) struct DescIndex {
    pub(super) engine: usize,
    /// The number of the descriptor after the packet's last.
    pub(super) end: u64,
}

impl DescIndex {
    /// Whether the engine is done with the packet.
    fn is_finished(self, tx: &Tx) -> bool {
        tx.engines
            .get(self.engine)
            .is_none_or(|engine| engine.has_finished(self.end))
    }

    /// As [`Self::is_finished`], but it spares the read of a CSR if the engine is going to interrupt.
    /// Before it returns false it calls `iowait`, which that interrupt's handler cannot overtake.
    pub(crate) fn is_known_finished(self, tx: &Tx, iowait: impl FnOnce()) -> bool {
        tx.engines
            .get(self.engine)
            .is_none_or(|engine| engine.is_known_finished(self.end, iowait))
    }
}

/// Passes `error` on, and counts it in `wait` if it is for want of room.
fn count_wait(tx: &Tx, wait: SwCounter, error: TxError) -> TxError {
    if matches!(error, TxError::Full) {
        tx.stats[wait].add(1);
    }
    error
}

/// Where a QP's last packet went.
#[derive(Clone, Copy)]
enum LastPacket {
    /// `end` is the number of the block after the packet's last.
    Pio {
        context: usize,
        end: u64,
    },
    Sdma(DescIndex),
}

/// What the transmit side keeps for a QP, under that QP's lock.
pub(crate) struct TxPath {
    qpn: Qpn,
    /// Which of its VL's send contexts the QP uses.
    pio_affinity: usize,
    /// And which of its SDMA engines.
    sdma_affinity: usize,
    /// The engine that this has last chosen, and from what.
    choice: Option<(EngineMap, Vl, usize)>,
    last: Option<LastPacket>,
    /// The last that went by SDMA, and its VL.
    last_sdma: Option<(DescIndex, Vl)>,
    /// The last packet whose payload an engine reads from the memory of a WQE or an MR.
    last_lent: Option<DescIndex>,
    /// The short packets that are yet to go by SDMA.
    hysteresis: u8,
}

impl TxPath {
    /// The path of `qpn`. QPs with the same `pio_affinity` share their send contexts.
    pub(crate) fn new(tx: &Tx, qpn: Qpn, pio_affinity: usize) -> Self {
        Self {
            qpn,
            pio_affinity,
            sdma_affinity: tx.next_engine_affinity(),
            choice: None,
            last: None,
            last_sdma: None,
            last_lent: None,
            hysteresis: 0,
        }
    }

    fn index(&self) -> QpIndex {
        QpIndex::of(self.qpn)
    }

    /// The number of the QP's send context for `vl`.
    pub(crate) fn context_of(&self, vl: Vl) -> usize {
        pio::context_of(vl, self.pio_affinity)
    }

    /// The number of the QP's SDMA engine for the data VL `vl`.
    pub(crate) fn engine_of(&mut self, tx: &Tx, vl: Vl) -> usize {
        let map = tx.engine_map();
        self.choice
            .take_if(|choice| (choice.0, choice.1) != (map, vl));
        let choose = || (map, vl, map.engine(vl, self.sdma_affinity));
        self.choice.get_or_insert_with(choose).2
    }

    /// Whether the QP is on an iowait list.
    pub(crate) fn is_waiting(&self, tx: &Tx) -> bool {
        tx.iowait.contains(self.index())
    }

    /// The SDMA engine that a completion or the ACK timer of the QP may be waiting for.
    pub(crate) fn sdma_engine(&self) -> Option<usize> {
        self.last_sdma.map(|(packet, _)| packet.engine)
    }

    /// Whether a packet of the QP is still in a descq. A send context holds too few to matter.
    pub(crate) fn is_queued(&self, tx: &Tx) -> bool {
        self.last_sdma
            .is_some_and(|(last, _)| !last.is_finished(tx))
    }

    /// Whether the engine is done with `packet`. If not, the QP goes on that engine's iowait list.
    pub(crate) fn has_left(&self, tx: &Tx, packet: DescIndex) -> bool {
        packet.is_known_finished(tx, || {
            tx.iowait.push(IoWait::Sdma(packet.engine), self.index())
        })
    }

    /// Sends a packet over the link. If there is an index, the payload has not been copied, and its
    /// memory is in use until [`Self::has_left`].
    pub(crate) fn send<D: rdma::Driver>(
        &mut self,
        doorbells: &mut Doorbells<'_>,
        req: &TxReq<'_, '_, D>,
    ) -> Result<Option<DescIndex>, TxError> {
        let tx = doorbells.tx;
        if req.vl == Vl::VL15 {
            return self.send_pio(tx, req).map(|()| None);
        }

        let short = req.len <= PIO_THRESHOLD.get() as usize;
        self.hysteresis = if short {
            self.hysteresis.saturating_sub(1)
        } else {
            SDMA_HYSTERESIS
        };
        let behind_sdma =
            || matches!(self.last, Some(LastPacket::Sdma(last)) if !last.is_finished(tx));
        if self.hysteresis == 0 && !behind_sdma() {
            self.send_pio(tx, req).map(|()| None)
        } else {
            self.send_sdma(doorbells, req)
        }
    }

    /// As [`TxReq::commit`]. The packet is traced here, which is before its peer can see it.
    fn commit<D: rdma::Driver>(&self, tx: &Tx, req: &TxReq<'_, '_, D>, path: Path) -> Pbc {
        let pbc = req.commit(&tx.stats, &tx.faults);
        trace!(tx(
            tx.device(),
            self.qpn,
            req.headers,
            req.vl,
            path,
            Pbc::TEST_EBP.get(pbc)
        ));
        pbc
    }

    fn send_pio<D: rdma::Driver>(
        &mut self,
        tx: &Tx,
        req: &TxReq<'_, '_, D>,
    ) -> Result<(), TxError> {
        let context = self.context_of(req.vl);
        let sent = tx.contexts.get(context).ok_or(TxError::Stopped)?.send(
            req,
            || self.commit(tx, req, Path::Pio),
            || tx.iowait.push(IoWait::Pio, self.index()),
        );
        let end = sent.map_err(|error| count_wait(tx, SwCounter::PioWait, error))?;
        self.last = Some(LastPacket::Pio { context, end });
        Ok(())
    }

    fn send_sdma<D: rdma::Driver>(
        &mut self,
        doorbells: &mut Doorbells<'_>,
        req: &TxReq<'_, '_, D>,
    ) -> Result<Option<DescIndex>, TxError> {
        let tx = doorbells.tx;
        let engine = self.engine_of(tx, req.vl);
        if let Some(LastPacket::Pio { context, end }) = self.last {
            let context = tx.contexts.get(context).ok_or(TxError::Stopped)?;
            if !context.has_sent(end, || tx.iowait.push(IoWait::Pio, self.index())) {
                return Err(count_wait(tx, SwCounter::PioDrain, TxError::Full));
            }
        }
        // An index stands for the QP's earlier packets too, so those must be in the same engine.
        // And the packets of one VL must keep their order when the engines are shared anew.
        let elsewhere = |last: DescIndex| last.engine != engine && !self.has_left(tx, last);
        if self.last_lent.is_some_and(elsewhere)
            || self
                .last_sdma
                .is_some_and(|(last, vl)| vl == req.vl && elsewhere(last))
        {
            return Err(count_wait(tx, SwCounter::DmaWait, TxError::Full));
        }

        doorbells.add(engine);
        let submitted = tx.engines.get(engine).ok_or(TxError::Stopped)?.submit(
            req,
            || self.commit(tx, req, Path::Sdma),
            || tx.iowait.push(IoWait::Sdma(engine), self.index()),
        );
        let Submitted { end, lent } =
            submitted.map_err(|error| count_wait(tx, SwCounter::DmaWait, error))?;
        let packet = DescIndex { engine, end };
        (self.last, self.last_sdma) = (Some(LastPacket::Sdma(packet)), Some((packet, req.vl)));
        self.last_lent = lent.then_some(packet).or(self.last_lent);
        Ok(lent.then_some(packet))
    }

    /// Copies a packet to the loopback queue, which the caller must then have drained. If that is
    /// full, the QP goes on its iowait list only if it is to `wait`.
    pub(crate) fn loop_back<D: rdma::Driver>(
        &self,
        tx: &Tx,
        req: &TxReq<'_, '_, D>,
        wait: bool,
    ) -> Result<(), TxError> {
        let commit = || {
            tx.stats[SwCounter::LoopPackets].add(1);
            trace!(tx(
                tx.device(),
                self.qpn,
                req.headers,
                req.vl,
                Path::Loopback,
                false
            ))
        };
        tx.loopback.push(req, commit, || {
            if wait {
                tx.iowait.push(IoWait::Loopback, self.index());
            }
        })
    }
}
