// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The Omni-Path SMA and PMA, and the M_Key that they share with InfiniBand's.

use crate::{bytes, parse, rig::Bench, Answer, REFUSED};
use proptest::prelude::*;
use rhfi_counters::{Counter, Waits};
use rhfi_mgmt::*;
use rhfi_wire::{
    mad::{
        opa::{self, AggregateHeader, Attribute, PerfAttribute},
        Class,
    },
    Layout, Mtu, OpaMtu, PKey, PortState, Vl, Width,
};
use std::time::Duration;

const ONE_PORT: u32 = 1 << 24;
const START: u32 = 1 << 9;

impl Bench {
    fn smp(&mut self, attribute: Attribute, modifier: u32, set: Option<&[u8]>) -> Answer {
        self.ask(
            Class::Subnet,
            set.is_some(),
            attribute.raw(),
            modifier,
            set.unwrap_or_default(),
        )
    }

    fn port_info(&mut self) -> Answer {
        self.smp(
            Attribute::PortInfo,
            if self.version == opa::VERSION {
                ONE_PORT
            } else {
                0
            },
            None,
        )
    }

    fn change(&mut self, modifier: u32, change: impl FnOnce(&mut opa::PortInfo)) -> Answer {
        let mut info = opa::PortInfo {
            state: 0,
            phys_state: 0,
            lid: 5,
            ..parse(self.port_info())
        };
        change(&mut info);
        self.smp(Attribute::PortInfo, ONE_PORT | modifier, Some(&bytes(info)))
    }

    fn pma(&mut self, attribute: PerfAttribute, set: bool, mask: u32, extra: u32) -> Answer {
        self.ask(
            Class::Performance,
            set,
            attribute.raw(),
            ONE_PORT,
            &bytes(opa::Selection {
                ports: 2,
                mask,
                extra,
            }),
        )
    }
}

#[test]
fn a_port_is_armed_and_activated_only_when_ready() {
    let mut bench = Bench::new(opa::VERSION);
    let [armed, active] = [PortState::Armed, PortState::Active].map(PortState::raw);
    assert_eq!(bench.change(0, |info| info.state = armed), REFUSED);
    assert_eq!(bench.change(START, |info| info.state = active), REFUSED);
    assert_eq!(
        parse::<opa::PortInfo>(bench.change(0, |info| info.state = armed)).state,
        armed
    );

    assert_eq!(bench.change(0, |info| info.state = active), REFUSED);
    bench.port.link.neighbor = Some(Neighbor {
        normal: true,
        ..Neighbor::default()
    });
    assert_eq!(
        parse::<opa::PortInfo>(bench.change(0, |info| info.state = active)).state,
        active
    );
    assert_eq!(bench.smp(Attribute::ScToVlt, ONE_PORT, Some(&[])), REFUSED);
}

#[test]
fn large_mtus_need_the_drivers_consent() {
    let mut bench = Bench::new(opa::VERSION);
    let (vl0_10240, vl1_8192) = (7 << 60, 6 << 56);
    let set = |bench: &mut Bench| bench.change(0, |info| info.neighbor_mtus = vl0_10240 | vl1_8192);
    assert_eq!(parse::<opa::PortInfo>(bench.port_info()).mtu_cap, 5);
    assert_eq!(set(&mut bench), REFUSED);

    bench.agent.config.opa_mtu_cap = OpaMtu::Bytes10240;
    let info: opa::PortInfo = parse(set(&mut bench));
    assert_eq!((info.mtu_cap, info.neighbor_mtus >> 52), (7, 0x760));
    let port = bench.agent.config.opa_endpoint(&bench.port.link());
    assert_eq!(port.opa_vl_mtu(Vl::new(1)), Some(OpaMtu::Bytes8192));
    assert_eq!(port.mtu(), Mtu::Bytes4096);

    bench.version = rhfi_wire::mad::BASE_VERSION;
    let info: rhfi_wire::mad::smp::PortInfo = parse(bench.port_info());
    assert_eq!((info.mtu_cap, info.neighbor_mtu), (5, 5));
}

#[test]
fn an_invalid_set_changes_nothing() {
    let mut bench = Bench::new(opa::VERSION);
    let before = (bench.agent.config, bench.port.buffers);
    assert_eq!(bench.change(0, |info| info.lid = 0xf0_0000), REFUSED);
    assert_eq!(bench.change(0, |info| info.width_enabled = 0x10), REFUSED);
    assert_eq!(
        bench.change(0, |info| info.neighbor_mtus = 8 << 60),
        REFUSED
    );
    assert_eq!(
        bench.smp(Attribute::PKeyTable, ONE_PORT, Some(&[0x80, 0x01])),
        REFUSED
    );
    assert_eq!(
        bench.smp(
            Attribute::BufferControl,
            ONE_PORT,
            Some(&[0, 0, 0x80, 0, 0x80, 0])
        ),
        REFUSED
    );
    assert_eq!((bench.agent.config, bench.port.buffers), before);
}

#[test]
fn buffer_control_may_exceed_the_ports_own_buffer() {
    let mut bench = Bench::new(opa::VERSION);
    let limits = [0, 0, 0x20, 0, 0x20, 0];
    assert_ne!(
        bench.smp(Attribute::BufferControl, ONE_PORT, Some(&limits)),
        REFUSED
    );
    assert_eq!(bench.port.buffers.total(), Some(0x4000));
}

#[test]
fn pooled_limits_stay_within_their_credits() {
    for (credits, vl15_credits) in [(272, 34), (272, 272), (20, 34), (0, 0)] {
        let limits = rhfi_mgmt::BufferControl::pooled(credits, vl15_credits);
        assert_eq!(limits.total(), Some(credits));
    }
}

#[test]
fn an_aggregate_stops_at_its_first_failure() {
    let mut bench = Bench::new(opa::VERSION);
    let member = |attribute: Attribute, modifier, data: &[u8]| {
        [
            &bytes(AggregateHeader {
                attribute: attribute.raw(),
                failed: false,
                flits: data.len() / 8,
                modifier,
            }),
            data,
        ]
        .concat()
    };
    let led = member(Attribute::LedInfo, ONE_PORT, &[0x80, 0, 0, 0, 0, 0, 0, 0]);
    let [short, table] = [8, 32].map(|len| member(Attribute::SlToSc, 0, &[3; 32][..len]));
    assert_eq!(
        bench.smp(
            Attribute::Aggregate,
            3,
            Some(&[&led[..], &short, &table].concat())
        ),
        REFUSED
    );
    assert!(bench.agent.config.led);
    assert_ne!(bench.smp(Attribute::SlToSc, 0, None), Some(Ok(vec![3; 32])));

    let good = [led, table].concat();
    assert_eq!(
        bench.smp(Attribute::Aggregate, 2, Some(&good)),
        Some(Ok(good))
    );
}

#[test]
fn the_m_key_guards_both_agents() {
    for version in [1, opa::VERSION] {
        let mut bench = Bench::new(opa::VERSION);
        bench.change(0, |info| {
            (info.m_key, info.m_key_protection, info.m_key_lease) = (77, 2, 10)
        });
        bench.version = version;
        assert_eq!(
            (bench.port_info(), bench.agent.config.violations.m_key),
            (None, 1)
        );

        bench.m_key = 77;
        assert!(bench.port_info().is_some());
        // The lease runs from the first violation that no SMP with the right M_Key follows.
        bench.m_key = 0;
        for (seconds, answered) in [(100, false), (109, false), (110, true)] {
            bench.port.now = Duration::from_secs(seconds);
            assert_eq!(bench.port_info().is_some(), answered);
        }
        assert_eq!(bench.smp(Attribute::PKeyTable, 0, Some(&[])), None);
    }
}

#[test]
fn only_a_full_member_may_manage_from_another_port() {
    let mut bench = Bench::new(opa::VERSION);
    bench.smp(
        Attribute::PKeyTable,
        ONE_PORT,
        Some(&[0xff, 0xff, 0x7f, 0xff, 0x80, 0x01]),
    );
    for pkey_index in [1, 2, rhfi_transport::NO_PKEY_INDEX] {
        bench.source.pkey_index = pkey_index;
        assert_eq!(bench.port_info(), None);
        assert_eq!(
            bench.pma(PerfAttribute::DataPortCounters, false, 0, 0),
            None
        );
    }

    bench.source.pkey_index = 0;
    let answer = bench.pma(
        PerfAttribute::ErrorInfo,
        true,
        opa::error_info::RCV_CONSTRAINT,
        0,
    );
    let info = opa::ErrorInfo::parse(&answer.unwrap().unwrap()[opa::Selection::LEN..]).unwrap();
    assert_eq!(
        (info.rcv_constraint, info.rcv_pkey, info.rcv_slid),
        (true, PKey::LIMITED_DEFAULT, 9)
    );
    assert_eq!(bench.port.constraint_error, None);
}

#[test]
fn xmit_waits_clear_by_counter_and_by_vl() {
    let mut bench = Bench::new(opa::VERSION);
    bench.port.cycles = Waits {
        port: 5,
        lanes: [5; Vl::COUNT],
    };
    bench.port.totals[Counter::XmitPackets] = 3;
    bench.pma(PerfAttribute::ClearPortStatus, true, 1 << 25, (1 << 15) | 1);
    assert_eq!(
        bench.port.xmit_wait(),
        Waits {
            port: 0,
            lanes: [0, 10, 10, 10, 10, 10, 10, 10, 0]
        }
    );

    let data = bench
        .pma(PerfAttribute::DataPortCounters, false, 0b10, 0)
        .unwrap()
        .unwrap();
    let words: Vec<u64> = data[48..]
        .chunks(8)
        .map(|word| u64::from_be_bytes(word.try_into().unwrap()))
        .collect();
    assert_eq!(
        (words.len(), words[2], words[6], words[16 + 4]),
        (16 + 13, 3, 0, 10)
    );
}

#[test]
fn each_bit_of_clear_port_status_clears_its_counter_and_no_other() {
    // The bit in CounterSelectMask, and the last byte of the counter in PortStatus.
    let counters = [
        (Counter::XmitFlits, 31, 15),
        (Counter::RcvFlits, 30, 23),
        (Counter::XmitPackets, 29, 31),
        (Counter::RcvPackets, 28, 39),
        (Counter::XmitMulticast, 27, 47),
        (Counter::RcvMulticast, 26, 55),
        (Counter::RcvFecn, 23, 79),
        (Counter::RcvBecn, 22, 87),
        (Counter::RcvConstraintErrors, 16, 135),
        (Counter::XmitDiscards, 14, 151),
        (Counter::XmitConstraintErrors, 13, 159),
        (Counter::RcvRemoteErrors, 12, 167),
        (Counter::RcvErrors, 10, 183),
        (Counter::BufferOverruns, 9, 191),
        (Counter::ConfigErrors, 8, 199),
        (Counter::LinkDowns, 6, 207),
        (Counter::UncorrectableErrors, 5, 208),
    ];
    let mut bench = Bench::new(opa::VERSION);
    let port_status = |bench: &mut Bench| {
        let answer = bench.pma(PerfAttribute::PortStatus, false, 0, 0);
        answer.unwrap().unwrap()
    };
    let mut expected = port_status(&mut bench);
    for (counter, bit, byte) in counters {
        (bench.port.totals[counter], expected[byte]) = (bit.into(), bit);
    }
    for (_, bit, byte) in counters {
        assert_eq!(port_status(&mut bench), expected);
        bench.pma(PerfAttribute::ClearPortStatus, true, 1 << bit, 0);
        expected[byte] = 0;
    }
    assert_eq!(port_status(&mut bench), expected);
}

#[test]
fn the_downgrade_policy_covers_both_directions() {
    let policy = Bench::new(1).agent.config.policy;
    let link = LinkStatus {
        rx_width: Width::X2,
        ..LinkStatus::NEW
    };
    let allows = |downgrades, link| {
        LinkPolicy {
            downgrades,
            ..policy
        }
        .allows(link)
    };
    assert!(allows(0b1010, &link) && allows(0, &LinkStatus::NEW));
    assert!(!allows(0b1100, &link) && !allows(0b0010, &link) && !allows(0, &link));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn no_request_changes_a_port_without_its_m_key_or_by_a_get(
        omni_path: bool, performance: bool, set: bool,
        attribute in prop_oneof![0x10..0x21u16, 0x40..0x45u16, 0x80..0x91u16],
        modifier in prop_oneof![0..4u32, Just(ONE_PORT), any::<u32>()],
        data in prop::collection::vec(prop_oneof![Just(0), Just(2), any::<u8>()], 192),
    ) {
        let mut bench = Bench::new(opa::VERSION);
        bench.change(0, |info| info.m_key = 77);
        let before = bench.agent.config;
        bench.version = if omni_path { opa::VERSION } else { 1 };
        let class = if performance { Class::Performance } else { Class::Subnet };
        bench.ask(class, set, attribute, modifier, &data);
        bench.agent.config.violations = before.violations;
        prop_assert_eq!(bench.agent.config, before);

        bench.m_key = 77;
        prop_assert!(bench.ask(class, set, attribute, modifier, &data).is_some());
    }
}

#[test]
fn cable_info_stays_within_a_page() {
    let mut bench = Bench::new(opa::VERSION);
    let mut ask = |set, address: u32, len: u32| {
        let modifier = (address << 19) | ((len - 1) << 13);
        bench.ask(Class::Subnet, set, opa::CABLE_INFO, modifier, &[])
    };
    assert_eq!(ask(false, 192, 64), Some(Ok(Vec::from_iter(192..=255))));
    assert_eq!(ask(false, 193, 64), REFUSED);
    assert!(matches!(ask(true, 192, 64), Some(Err(_))));
}

#[test]
fn port_info_tells_of_an_empty_cage() {
    let mut bench = Bench::new(opa::VERSION);
    bench.port.link = LinkStatus::NEW;
    bench.port.media = MediaStatus {
        port_type: 4,
        offline_reason: Some(50),
    };
    let info = bench.port_info().unwrap().unwrap();
    assert_eq!(info[16..21], [0, 2, 0, 0x91, 4]);
    let states = bench.smp(Attribute::PortStateInfo, ONE_PORT, None);
    assert_eq!(states.unwrap().unwrap()[..4], info[16..20]);
}
