// SPDX-License-Identifier: MIT

//! KDETH packets on their way to a process's rcvhdrq and eager buffers.

use crate::{
    rig::{packet, user::*, Rig, RCVHDRQ_LEN},
    sdma::raised,
};
use rhfi_chip::{
    cce::{CceIntMask, IntCounter},
    irq::IrqSource,
    rxe::*,
    txe::*,
    REG_SIZE,
};
use rhfi_fabric::hfi::Stats;
use rhfi_wire::{
    kdeth::{self, qpn, Kdeth},
    JobKey, DWORD,
};

impl Rig {
    pub(crate) fn stats(&mut self) -> Stats {
        self.with(|adapter| adapter.stats())
    }

    /// Sends `packet` from HFI 0's process, and returns the RHF that HFI 1's gets. Ends at HFI 1.
    pub(crate) fn exchange(&mut self, packet: &Psm) -> Option<Rhf> {
        self.exchange_with(packet, Pbc::ZERO)
    }

    pub(crate) fn exchange_with(&mut self, packet: &Psm, flags: Pbc) -> Option<Rhf> {
        let entry = self.at(1).user_tail();
        self.at(0).send_user_with(&packet.bytes(), flags);
        assert_eq!(self.read(SendCtxtErrStatus(USER)), SendCtxtErrStatus::ZERO);
        (self.at(1).user_tail() != entry).then(|| self.user_rhf(entry))
    }

    /// Lets HFI 0's process send anything.
    pub(crate) fn unchecked(mut self) -> Self {
        self.at(0)
            .write(SendCtxtCheckEnable(USER), SendChecks::ZERO);
        self
    }

    /// Asserts that a packet of HFI 0's kernel reaches HFI 1's, as the first there.
    fn assert_kernel_traffic_flows(&mut self) {
        self.at(0).send(&packet(100));
        assert_eq!(self.at(1).received(0), packet(100));
    }
}

#[test]
fn an_eager_packet_reaches_the_context_in_its_qpn() {
    let mut rig = Rig::with_processes();
    for (entry, len) in [0, 4, 4096, 8192, MTU].into_iter().enumerate() {
        let sent = Psm::eager(len);
        let rhf = rig.exchange(&sent).unwrap();
        assert_eq!(Rhf::RCV_TYPE.get(rhf), RcvType::Eager.raw());
        assert_eq!(Rhf::ERRORS.get(rhf), 0);
        assert_eq!(Rhf::USE_EGR_BFR.get(rhf), len != 0);
        assert_eq!(Rhf::HDRQ_OFFSET.get(rhf), 30 - kdeth::HEADER_LEN / DWORD);
        assert_eq!(rig.user_received(entry), sent.bytes());
    }
    assert_eq!(rig.rhf(0), Rhf::ZERO);
    assert_eq!(rig.stats().kdeth_eager_packets, 5);
    let sender = rig.at(0).stats();
    assert_eq!(
        (sender.kdeth_pio_packets, sender.kdeth_sdma_packets),
        (5, 0)
    );
}

#[test]
fn a_packet_for_a_closed_or_missing_context_goes_nowhere() {
    let mut rig = Rig::with_processes();
    for ctxt in [USER + 1, rhfi_chip::rxe::CONTEXTS, 255] {
        let sent = Psm::eager(8);
        let dest_qp = qpn::CONTEXT.replace(sent.bth.dest_qp, ctxt);
        assert_eq!(rig.exchange(&sent.to(dest_qp)), None);
    }
    rig.assert_kernel_traffic_flows();
}

#[test]
fn a_wrong_job_key_is_dropped_while_the_check_is_on() {
    let mut rig = Rig::with_processes().unchecked();
    let mut sent = Psm::eager(8);
    sent.kdeth = Kdeth::JOB_KEY.replace(sent.kdeth, JobKey::new(JOB_KEY.get() ^ 0x8000));
    assert_eq!(rig.exchange(&sent), None);
    assert_eq!(rig.stats().job_key_drops, 1);
    rig.write(RcvKeyCtrl(USER), RcvKeyCtrl::JOB_KEY.put(JOB_KEY));
    assert!(rig.exchange(&sent).is_some());
}

#[test]
fn a_header_that_cannot_be_trusted_goes_to_the_kernel_as_an_error() {
    let good = Psm::eager(0);
    let mut short = good.clone();
    short.lrh.dwords -= 1;
    for (bytes, hcrc, error) in [
        (good.bytes(), IHCRC_NONE, KHDR_HCRC_ERR),
        (good.bytes(), IHCRC_GLOBAL, KHDR_HCRC_ERR),
        (
            good.with(Kdeth::VERSION.mask()).bytes(),
            IHCRC_LOCAL,
            KHDR_KVER_ERR,
        ),
        (
            short.bytes()[..kdeth::HEADER_LEN - DWORD].to_vec(),
            IHCRC_LOCAL,
            KHDR_MIN_LEN_ERR,
        ),
    ] {
        let mut rig = Rig::with_processes();
        rig.send_user_with(&bytes, Pbc::INSERT_HCRC.put(hcrc));
        assert_eq!(rig.broken_rules(), [""; 0]);
        let rhf = rig.at(1).rhf(0);
        assert_eq!(Rhf::RCV_TYPE.get(rhf), RcvType::Error.raw());
        assert_eq!(Rhf::RCV_TYPE_ERR.get(rhf), error);
        assert_eq!(rig.user_tail(), 0);
    }
}

#[test]
fn only_the_interrupt_bit_raises_the_urgent_source() {
    let mut rig = Rig::with_processes();
    let source = IrqSource::RcvUrgent(USER);
    assert_eq!(source.number(), 417);
    rig.at(1).write(CceIntMask(source.word()), source.bit());
    for (bits, count) in [(Kdeth::ZERO, 0), (Kdeth::INTERRUPT.mask(), 1)] {
        rig.exchange(&Psm::eager(0).with(bits)).unwrap();
        assert_eq!(raised(&mut rig, source), count != 0);
        assert_eq!(rig.machine().interrupts as u64, count);
        assert_eq!(rig.read(IntCounter::RcvUrgent.reg()), count);
        assert_eq!(rig.stats().urgent_packets, count);
    }
}

#[test]
fn a_full_rcvhdrq_drops_packets_and_stalls_nothing() {
    let mut rig = Rig::with_processes();
    // These are worth many times the link's credits.
    let arrived = (0..300)
        .filter_map(|_| rig.exchange(&Psm::eager(64)))
        .count();
    assert_eq!(arrived, RCVHDRQ_LEN - 1);
    assert_eq!(rig.read(RcvHdrOvflCnt(USER)), 300 - arrived as u64);
    assert_eq!(rig.stats().rcvhdrq_full_drops, 300 - arrived as u64);
    // The dropped ones have used no eager buffer. Each of the others has two blocks, for its ICRC.
    assert_eq!(rig.read(RcvEgrOffsetTail(USER)), 2 * arrived as u64);
    rig.assert_kernel_traffic_flows();

    rig.drain_user_rcvhdrq();
    assert!(rig.exchange(&Psm::eager(64)).is_some());
}

#[test]
fn full_eager_buffers_leave_a_header_with_a_tid_error() {
    let mut rig = Rig::with_processes();
    let sent = Psm::eager(MTU);
    for index in 0..ARRAY_GROUP {
        assert_eq!(Rhf::EGR_INDEX.get(rig.exchange(&sent).unwrap()), index);
        assert_eq!(rig.read(RcvEgrIndexTail(USER)), index as u64);
    }
    let rhf = rig.exchange(&sent).unwrap();
    assert_eq!(rhf & Rhf::ERRORS.mask(), Rhf::TID_ERR.mask());
    assert_eq!(Rhf::RCV_TYPE.get(rhf), RcvType::Eager.raw());
    assert_eq!(
        rig.user_received(ARRAY_GROUP),
        sent.bytes()[..kdeth::HEADER_LEN]
    );
    // This is how libpsm2 knows a full ring.
    let next = (rig.read(RcvEgrIndexTail(USER)) + 1) % ARRAY_GROUP as u64;
    assert_eq!(rig.read(RcvEgrIndexHead(USER)), next);
    let stats = rig.stats();
    assert_eq!((stats.eager_full_drops, stats.kdeth_eager_packets), (1, 8));
    assert_eq!(rig.read(RxeCounter::TidFull.reg()), 1);
    assert_eq!(rig.read(RxeCounter::BufferOverflows.reg()), 0);
    rig.assert_kernel_traffic_flows();

    rig.write(RcvEgrIndexHead(USER), 1);
    rig.exchange(&sent).unwrap();
    assert_eq!(rig.user_received(ARRAY_GROUP + 1), sent.bytes());
}

#[test]
fn nothing_that_a_process_writes_harms_others_or_breaks_a_rule() {
    let user_page = RcvHdrTail(USER).offset().unwrap();
    let window = PIO_BASE + USER * PIO_WINDOW;
    for seed in 0..4 {
        let mut rig = Rig::with_processes().seeded();
        let mut rng = fastrand::Rng::with_seed(seed);
        let unmodelled = [0, 1].map(|index| rig.at(index).stats().unmodelled);
        for _ in 0..1500 {
            rig.at(rng.usize(..2));
            let word = (rng.u64(..) >> rng.u32(..64)).to_le_bytes();
            let anywhere = match rng.u8(..5) {
                0 => user_page + rng.usize(..5) * REG_SIZE,
                1 => flow_reg().offset().unwrap(),
                2 => user_page + rng.usize(..USER_PAGE - REG_SIZE),
                3 => window + rng.usize(..PIO_WINDOW / REG_SIZE) * REG_SIZE,
                _ => window + START_OF_PACKET + rng.usize(..2 * BLOCK),
            };
            match rng.u8(..8) {
                0 => rig.with(|it| it.read_bar(anywhere, &mut [0; 4])),
                1 => rig.with(|it| it.write_bar(anywhere, &word[..4])),
                2..=4 => rig.with(|it| it.write_bar(anywhere, &word)),
                _ => {
                    let bits = Kdeth::from_raw(rng.u64(..1 << 30) & !(0x3fc << 16));
                    rig.restart_user_send_context();
                    rig.send_user(&Psm::eager(rng.usize(..64) * DWORD).with(bits).bytes());
                }
            }
        }
        for (index, before) in unmodelled.into_iter().enumerate() {
            let stats = rig.at(index).stats();
            assert_eq!((stats.violations, stats.unmodelled), (vec![], before));
            assert!(stats.kdeth_eager_packets > 0 && stats.tid_errors > 0);
            let kernel_memory = &rig.machine().memory[..USER_CREDIT_RETURN];
            assert!(kernel_memory == vec![0; USER_CREDIT_RETURN]);
        }
        rig.with(|it| it.set_timing(rhfi_fabric::hfi::Timing::PROMPT));
        rig.assert_kernel_traffic_flows();
    }
}
