// SPDX-License-Identifier: MIT

//! Expected receives: a payload goes to the buffers that its TID names, if its TID flow agrees.
//!
//! `program_rcvarray` fills the buffers. libpsm2's `hfi_tidflow_set_entry` and `hfi_tidflow_reset`
//! say what each bit of a flow does.

use super::{eager::buffer_len, ingress::IngressPacket, Adapter, Host};
use rhfi_chip::{rxe::*, Bits, Reg};
use rhfi_wire::{
    header::Bth,
    kdeth::{psn, qpn, Kdeth, TidCtrl},
    Psn,
};
use std::ops::Range;

/// How a packet's PSN compares with its flow's.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// Flows are off, or this one is not valid.
    Unchecked,
    Next,
    WrongSequence,
    WrongGeneration,
}

impl Order {
    fn of(flow: TidFlow, got: Psn) -> Self {
        let wanted = TidFlow::PSN.get(flow);
        if psn::GENERATION.get(got) != psn::GENERATION.get(wanted) {
            Self::WrongGeneration
        } else if got != wanted {
            Self::WrongSequence
        } else {
            Self::Next
        }
    }
}

/// What is to become of an expected packet. Nothing has changed until it is carried out, since the
/// rcvhdrq may have no room.
pub(super) struct Verdict {
    /// The errors in its RHF, or `None` if it gets no entry in the rcvhdrq.
    pub(super) header: Option<Rhf>,
    /// Each part of the payload, and its address.
    pieces: Vec<(Range<usize>, u64)>,
    /// The entry of `RcvTidFlowTable` that it names.
    flow: Reg,
    order: Order,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Placed,
    /// Its TID has no buffer, or too small a one.
    BadTid,
    /// Its flow refuses the payload, or the link has damaged it.
    Discarded,
}

impl<H: Host> Adapter<H> {
    /// The status bits of a flow are cleared by writing ones, as in `kern_set_hw_flow`.
    pub(super) fn write_tid_flow(&mut self, reg: Reg, [old, new]: [TidFlow; 2]) {
        let status = (TidFlow::SEQ_MISMATCH.mask() | TidFlow::GEN_MISMATCH.mask()).raw();
        let kept = old.raw() & status & !new.raw();
        self.regs.set(reg, (new.raw() & !status) | kept);
    }

    /// Where the `len` bytes of a payload go, if all the buffers that `kdeth` names are the
    /// context's own and valid, and have room.
    fn tid_pieces(
        &mut self,
        ctxt: usize,
        kdeth: Kdeth,
        len: usize,
    ) -> Option<Vec<(Range<usize>, u64)>> {
        let own = self.expected_entries(ctxt);
        let even = own.start + 2 * Kdeth::TID.get(kdeth);
        let entries = match Kdeth::TID_CTRL.get(kdeth) {
            TidCtrl::Eager => return None,
            TidCtrl::Even => even..=even,
            TidCtrl::Odd => even + 1..=even + 1,
            TidCtrl::Both => even..=even + 1,
        };
        let (mut pieces, mut skip, mut done) = (Vec::new(), kdeth.byte_offset(), 0);
        for index in entries {
            let entry = own
                .contains(&index)
                .then(|| self.read_checked(RcvArray(index)))?;
            let size = Some(buffer_len(entry)).filter(|&size| size != 0)?;
            let count = size.saturating_sub(skip).min(len - done);
            if count != 0 {
                let address = RcvArray::ADDR.get(entry) * ARRAY_PAGE as u64 + skip as u64;
                pieces.push((done..done + count, address));
            }
            (skip, done) = (skip.saturating_sub(size), done + count);
        }
        (skip == 0 && done == len).then_some(pieces)
    }

    pub(super) fn judge_expected(
        &mut self,
        packet: &IngressPacket,
        bth: Bth,
        kdeth: Kdeth,
    ) -> Verdict {
        let ctxt = packet.ctxt;
        let reg = RcvTidFlowTable(ctxt * TID_FLOWS + qpn::FLOW.get(bth.dest_qp));
        let flow = if RcvCtxtCtrl::TID_FLOW_ENABLE.get(self.regs.get(RcvCtxtCtrl(ctxt))) {
            TidFlow::from_bits(self.read_checked(reg))
        } else {
            TidFlow::ZERO
        };
        let order = if TidFlow::VALID.get(flow) {
            Order::of(flow, bth.psn)
        } else {
            Order::Unchecked
        };

        let is_open = !TidFlow::SEQ_MISMATCH.get(flow) || TidFlow::KEEP_AFTER_SEQ_ERR.get(flow);
        let (keep_header, keep_payload, error) = match order {
            Order::Unchecked => (true, true, 0),
            Order::Next => (is_open, is_open, 0),
            Order::WrongSequence => (is_open, is_open, FLOW_SEQ_ERR),
            Order::WrongGeneration => (
                TidFlow::KEEP_ON_GEN_ERR.get(flow),
                TidFlow::KEEP_PAYLOAD_ON_GEN_ERR.get(flow),
                FLOW_GEN_ERR,
            ),
        };
        let (fate, pieces) = if keep_payload && Rhf::ERRORS.get(packet.rhf) == 0 {
            self.tid_pieces(ctxt, kdeth, packet.payload().len())
                .map_or((Fate::BadTid, Vec::new()), |pieces| (Fate::Placed, pieces))
        } else {
            (Fate::Discarded, Vec::new())
        };
        let suppressed = (order, fate) == (Order::Next, Fate::Placed)
            && TidFlow::HDR_SUPP_ENABLE.get(flow)
            && Kdeth::SUPPRESS_HEADER.get(kdeth);
        let errors = Rhf::RCV_TYPE_ERR.put(error) | Rhf::TID_ERR.put(fate == Fate::BadTid);
        Verdict {
            header: (keep_header && !suppressed).then_some(errors),
            pieces,
            flow: reg,
            order,
            fate,
        }
    }

    /// Writes the payload, and brings the flow and the counters up to date.
    pub(super) fn carry_out(&mut self, packet: &IngressPacket, verdict: Verdict) {
        for (part, address) in verdict.pieces {
            self.write_payload(packet, address, &packet.payload()[part]);
        }
        match verdict.fate {
            Fate::Placed => self.stats.kdeth_expected_packets += 1,
            Fate::BadTid => {
                self.stats.tid_errors += 1;
                self.regs.count(RxeCounter::TidInvalid.reg(), 1);
            }
            Fate::Discarded => {}
        }

        let flow = TidFlow::from_raw(self.regs.get(verdict.flow));
        let flow = match verdict.order {
            Order::Next if verdict.fate == Fate::Placed => {
                self.stats.suppressed_headers += u64::from(verdict.header.is_none());
                TidFlow::PSN.replace(flow, psn::advance(TidFlow::PSN.get(flow), 1))
            }
            Order::Next | Order::Unchecked => return,
            Order::WrongSequence => {
                self.stats.flow_sequence_errors += 1;
                self.regs.count(RxeCounter::FlowSeqMismatches.reg(), 1);
                flow | TidFlow::SEQ_MISMATCH.mask()
            }
            Order::WrongGeneration => {
                self.stats.flow_generation_errors += 1;
                self.regs.count(RxeCounter::FlowGenMismatches.reg(), 1);
                flow | TidFlow::GEN_MISMATCH.mask()
            }
        };
        self.regs.set(verdict.flow, flow.raw());
    }
}
