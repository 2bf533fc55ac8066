// SPDX-License-Identifier: GPL-2.0

//! What the port counts: traffic, errors, transmit waits, and packets by opcode.

use crate::chip::{Chip, NO_ANSWER};
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
};
use rhfi_chip::{
    rxe::{Counter32, Counter64},
    txe, Reg,
};
use rhfi_counters::{Counter, Totals, Waits, XmitWait};
use rhfi_mgmt::{Direction, Offender};
use rhfi_wire::{Lid, PKey, Vl};

/// The names of `hw_counters`, in the order of [`PortCounters::named`].
pub(crate) const NAMES: &[&CStr] = &[
    c"PortXmitWait",
    c"PortVLXmitWait0",
    c"PortVLXmitWait1",
    c"PortVLXmitWait2",
    c"PortVLXmitWait3",
    c"PortVLXmitWait4",
    c"PortVLXmitWait5",
    c"PortVLXmitWait6",
    c"PortVLXmitWait7",
    c"PortVLXmitWait15",
    c"TxWait",
    c"TxWaitVL0",
    c"TxWaitVL1",
    c"TxWaitVL2",
    c"TxWaitVL3",
    c"TxWaitVL4",
    c"TxWaitVL5",
    c"TxWaitVL6",
    c"TxWaitVL7",
    c"TxWaitVL15",
    c"TxPkt",
    c"TxWords",
    c"RxPkt",
    c"RxWords",
    c"SwLinkDown",
    c"XmitDscd",
    c"PktDrop",
    c"PioWait",
    c"RcResend",
    c"RcTimeOut",
    c"RnrNak",
    c"RcDupRew",
];

/// A count that many CPUs add to.
pub(crate) struct Tally(Atomic<u64>);

impl Default for Tally {
    fn default() -> Self {
        Self(Atomic::new(0))
    }
}

impl Tally {
    /// Returns the new count.
    pub(crate) fn add(&self, more: usize) -> u64 {
        self.0
            .fetch_add(more as u64, Relaxed)
            .wrapping_add(more as u64)
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Returns the count, and starts again from zero.
    pub(crate) fn take(&self) -> u64 {
        self.0.xchg(0, Relaxed)
    }
}

/// What happened to the packets of one opcode in one direction.
#[derive(Default)]
pub(crate) struct OpcodeRow {
    pub(crate) packets: Tally,
    pub(crate) bytes: Tally,
    pub(crate) faults: Tally,
}

/// A row for every opcode.
pub(crate) struct Opcodes(KVec<OpcodeRow>);

impl Opcodes {
    pub(crate) fn new() -> Result<Self> {
        let mut rows = KVec::new();
        for _ in 0..=u8::MAX {
            rows.push(OpcodeRow::default(), GFP_KERNEL)?;
        }
        Ok(Self(rows))
    }

    pub(crate) fn count(&self, opcode: u8, bytes: usize) {
        if let Some(row) = self.0.get(usize::from(opcode)) {
            row.packets.add(1);
            row.bytes.add(bytes);
        }
    }

    pub(crate) fn count_fault(&self, opcode: u8) {
        self.0.get(usize::from(opcode)).map(|row| row.faults.add(1));
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &OpcodeRow> {
        self.0.iter()
    }
}

/// Packets that were refused for their partition.
pub(crate) struct ConstraintErrors {
    count: Tally,
    /// Zero, or a one, the key and the sender of the first.
    first: Atomic<u64>,
}

impl Default for ConstraintErrors {
    fn default() -> Self {
        Self {
            count: Tally::default(),
            first: Atomic::new(0),
        }
    }
}

impl ConstraintErrors {
    const PRESENT: u64 = 1 << (u16::BITS + u32::BITS);

    pub(crate) fn add(&self, Offender { pkey, slid }: Offender) {
        self.count.add(1);
        let word = Self::PRESENT | (u64::from(pkey.get()) << u32::BITS) | u64::from(slid.get());
        // If there is a first one already, it stays.
        let _ = self.first.cmpxchg(0, word, Relaxed);
    }

    pub(crate) fn first(&self, forget: bool) -> Option<Offender> {
        let word = if forget {
            self.first.xchg(0, Relaxed)
        } else {
            self.first.load(Relaxed)
        };
        (word != 0).then_some(Offender {
            pkey: PKey::new((word >> u32::BITS) as u16),
            slid: Lid::new(word as u32),
        })
    }
}

/// What the data path counts.
#[derive(Default)]
pub(crate) struct Events {
    /// Requests that found the link or their lane down.
    xmit_discards: Tally,
    /// Those of them whose lane was known, by its index.
    lane_discards: [Tally; Vl::COUNT],
    xmit_constraint_errors: ConstraintErrors,
    rcv_constraint_errors: ConstraintErrors,
    pub(crate) vl15_dropped: Tally,
    /// Good packets that nothing was ready for.
    pub(crate) dropped: Tally,
    /// Packets that the chip marked as bad.
    pub(crate) bad_packets: Tally,
    /// Times that a send found its lane full.
    pub(crate) lane_waits: Tally,
    /// See [`rhfi_transport::Incident`].
    pub(crate) resends: Tally,
    pub(crate) timeouts: Tally,
    pub(crate) not_ready: Tally,
    pub(crate) duplicates: Tally,
    pub(crate) fecn: Tally,
    pub(crate) becn: Tally,
    /// Violations that the management agent has yet to take over.
    pub(crate) new_pkey_violations: Tally,
    pub(crate) new_qkey_violations: Tally,
}

impl Events {
    pub(crate) fn constraint_errors(&self, direction: Direction) -> &ConstraintErrors {
        match direction {
            Direction::Xmit => &self.xmit_constraint_errors,
            Direction::Rcv => &self.rcv_constraint_errors,
        }
    }

    /// Counts a packet that has arrived in the wrong partition.
    pub(crate) fn refuse_partition(&self, offender: Offender) {
        self.new_pkey_violations.add(1);
        self.rcv_constraint_errors.add(offender);
    }

    pub(crate) fn discard(&self, lane: Option<Vl>) {
        self.xmit_discards.add(1);
        lane.and_then(|vl| self.lane_discards.get(vl.index()?))
            .map(|count| count.add(1));
    }
}

/// The counts of one lane. They read as zero while the chip does not answer.
pub(crate) fn lane_totals(chip: &Chip, events: &Events, vl: Vl) -> Totals {
    let mut totals = Totals::default();
    if let Some(lane) = vl.index() {
        for (counter, reg) in [
            (Counter::XmitFlits, txe::Counter::LaneFlits(lane).reg()),
            (Counter::XmitPackets, txe::Counter::LanePackets(lane).reg()),
            (Counter::RcvFlits, Reg::DccPrfVlRcvDataCnt(lane)),
            (Counter::RcvPackets, Reg::DccPrfVlRcvPktsCnt(lane)),
        ] {
            refresh(chip, reg, &mut totals[counter]);
        }
        totals[Counter::XmitDiscards] = events.lane_discards.get(lane).map_or(0, Tally::get);
    }
    totals
}

/// The counters that are kept under the port's lock.
#[derive(Default)]
pub(crate) struct PortCounters {
    pub(crate) xmit_wait: XmitWait,
    /// The last good readings, which stand in while the chip does not answer.
    cycles: Waits,
    totals: Totals,
}

fn refresh(chip: &Chip, reg: Reg, count: &mut u64) {
    match chip.read(reg) {
        NO_ANSWER if chip.read(Reg::CceRevision) == NO_ANSWER => {}
        value => *count = value,
    }
}

impl PortCounters {
    /// The chip's transmit-wait counters.
    pub(crate) fn wait_cycles(&mut self, chip: &Chip) -> Waits {
        for (lane, cycles) in self.cycles.lanes.iter_mut().enumerate() {
            refresh(chip, txe::Counter::LaneWait(lane).reg(), cycles);
        }
        refresh(chip, txe::Counter::Wait.reg(), &mut self.cycles.port);
        self.cycles
    }

    /// The transmit-wait counters in flit times.
    pub(crate) fn flit_times(&mut self, chip: &Chip) -> Waits {
        let cycles = self.wait_cycles(chip);
        self.xmit_wait.read(&cycles)
    }

    /// Returns how often the link has gone down.
    pub(crate) fn note_link_down(&mut self, chip: &Chip) -> u64 {
        self.flit_times(chip);
        let downs = &mut self.totals[Counter::LinkDowns];
        *downs = downs.saturating_add(1);
        *downs
    }

    pub(crate) fn totals(&mut self, chip: &Chip, events: &Events) -> Totals {
        use Counter::*;
        for (counter, reg) in [
            (RcvErrors, Reg::DccErrPortRcvErrCnt),
            (RcvRemoteErrors, Reg::DccErrRcvRemotePhyErrCnt),
            (
                BufferOverruns,
                Reg::RcvCounter32(Counter32::BufferOverflows.raw()),
            ),
            (ConfigErrors, Reg::DccErrFmconfigErrCnt),
            (UncorrectableErrors, Reg::DccErrUncorrectableCnt),
            (XmitFlits, Reg::DccPrfXmitDataCnt),
            (RcvFlits, Reg::DccPrfRcvDataCnt),
            (XmitDiscards, txe::Counter::Dropped.reg()),
            (XmitDwords, txe::Counter::Dwords.reg()),
            (RcvDwords, Reg::RcvCounter64(Counter64::Dwords.raw())),
            (XmitMulticast, Reg::DccPrfXmitMulticastCnt),
            (RcvMulticast, Reg::DccPrfRcvMulticastCnt),
            (XmitPackets, txe::Counter::Packets.reg()),
            (RcvPackets, Reg::RcvCounter64(Counter64::Packets.raw())),
        ] {
            refresh(chip, reg, &mut self.totals[counter]);
        }

        let mut totals = self.totals;
        totals[XmitDiscards] = totals[XmitDiscards].saturating_add(events.xmit_discards.get());
        totals[XmitConstraintErrors] = events.xmit_constraint_errors.count.get();
        totals[RcvConstraintErrors] = events.rcv_constraint_errors.count.get();
        (totals[RcvFecn], totals[RcvBecn]) = (events.fecn.get(), events.becn.get());
        totals[Vl15Dropped] = events.vl15_dropped.get();
        totals[XmitUnicast] = totals[XmitPackets].saturating_sub(totals[XmitMulticast]);
        totals[RcvUnicast] = totals[RcvPackets].saturating_sub(totals[RcvMulticast]);
        totals
    }

    /// The values of [`NAMES`].
    pub(crate) fn named(&mut self, chip: &Chip, events: &Events) -> impl Iterator<Item = u64> {
        use Counter::*;
        let (flits, totals) = (self.flit_times(chip), self.totals(chip, events));
        let waits = [flits, self.cycles]
            .into_iter()
            .flat_map(|waits| Iterator::chain([waits.port].into_iter(), waits.lanes));
        let traffic = [
            XmitPackets,
            XmitDwords,
            RcvPackets,
            RcvDwords,
            LinkDowns,
            XmitDiscards,
        ]
        .map(|counter| totals[counter]);
        Iterator::chain(
            Iterator::chain(waits, traffic),
            [
                &events.dropped,
                &events.lane_waits,
                &events.resends,
                &events.timeouts,
                &events.not_ready,
                &events.duplicates,
            ]
            .map(Tally::get),
        )
    }
}
