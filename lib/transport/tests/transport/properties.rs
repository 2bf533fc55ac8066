// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Random work in both directions, over a cable that loses, repeats and delays packets.

use crate::rig::*;
use proptest::prelude::*;
use rhfi_verbs::{Atomic, Operation, QpState, Status, Tag};
use std::{collections::BTreeMap, ops::Range, time::Duration};

/// Each request has this much memory, at the same offset at both ends. The counter is before all.
const ROOM: usize = 2048;
const MOST: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Send,
    Write,
    WriteWithImmediate,
    Read,
    Add,
    Register,
}

/// What the cable does to one packet.
#[derive(Clone, Copy, Debug)]
struct Fate {
    copies: u64,
    micros: u64,
    /// The packets that the sender's wire takes in its next turn.
    room: usize,
}

fn memory(side: usize, index: usize, len: usize) -> Range<usize> {
    let start = (1 + side * MOST + index) * ROOM;
    start..start + len
}

fn word(memory: &[u8]) -> u64 {
    u64::from_ne_bytes(*memory.first_chunk().unwrap())
}

fn work() -> impl Strategy<Value = Vec<(Kind, usize)>> {
    use Kind::*;
    let kind = prop::sample::select(&[Send, Write, WriteWithImmediate, Read, Add, Register]);
    let len = prop_oneof![
        0..ROOM,
        (0..8usize).prop_map(|packets| packets * MTU as usize)
    ];
    prop::collection::vec((kind, len), 0..MOST)
}

fn fates(losses: u32) -> impl Strategy<Value = Vec<Fate>> {
    let copies = prop_oneof![losses => Just(0), 90 => Just(1), 5 => Just(2)];
    let micros = prop_oneof![90 => Just(10), 8 => 10..100u64, 2 => 10..30_000u64];
    prop::collection::vec(
        (copies, micros, 1..20usize).prop_map(|(copies, micros, room)| Fate {
            copies,
            micros,
            room,
        }),
        400,
    )
}

fn setup() -> impl Strategy<Value = Setup> {
    let lid = prop::sample::select(&[1, 0x1_0001]);
    (any::<bool>(), any::<bool>(), lid, 0..100u32).prop_map(
        |(omni_path, global, lid, before_wrap)| Setup {
            psn: (if omni_path { 1 << 31 } else { 1 << 24 }) - 1 - before_wrap,
            omni_path,
            lid,
            global,
            ..Setup::RC
        },
    )
}

/// Runs both ends until nothing is left to happen.
fn simulate(ends: &mut [End; 2], mut fates: impl Iterator<Item = Fate>) {
    let (mut cable, mut now, mut order) = (BTreeMap::new(), Duration::ZERO, 0..);
    for _ in 0..1_000_000 {
        let mut stalled = false;
        for (side, end) in ends.iter_mut().enumerate() {
            let sent = end.run();
            stalled |= end.link.room == 0;
            for (packet, fate) in sent.into_iter().zip(&mut fates) {
                end.link.room = fate.room;
                for copy in 1..=fate.copies {
                    cable.insert(
                        (
                            now + Duration::from_micros(fate.micros * copy),
                            order.next(),
                        ),
                        (1 - side, packet.clone()),
                    );
                }
            }
        }
        let arrival = cable.first_key_value().map(|(&(time, _), _)| time);
        let Some(next) = [
            arrival,
            ends[0].deadline,
            ends[1].deadline,
            stalled.then_some(now),
        ]
        .into_iter()
        .flatten()
        .min() else {
            return;
        };
        now = next;
        ends.iter_mut().for_each(|end| end.advance_to(now));
        while let Some(entry) = cable.first_entry().filter(|entry| entry.key().0 <= now) {
            let (side, packet) = entry.remove();
            ends[side].take(&packet);
        }
    }
    panic!("the ends never come to rest");
}

/// Posts `work`, runs it and checks what has become of it. Returns whether all has succeeded.
fn exchange(
    setup: Setup,
    work: &[Vec<(Kind, usize)>; 2],
    fates: impl Iterator<Item = Fate>,
) -> bool {
    let mut ends = setup.pair();
    let before = [0, 1].map(|side| ends[side].host.memory.clone());
    for (side, index, &(kind, len)) in (0..2).flat_map(|side| {
        work[side]
            .iter()
            .enumerate()
            .map(move |(index, it)| (side, index, it))
    }) {
        let (place, number) = (memory(side, index, len), index as u32);
        let (operation, len) = match kind {
            Kind::Send => (Operation::Send(Tag::Immediate(number)), len),
            Kind::Write => (Operation::Write(at(place.start), None), len),
            Kind::WriteWithImmediate => (Operation::Write(at(place.start), Some(number)), len),
            Kind::Read => (Operation::Read(at(place.start)), len),
            Kind::Add => (
                Operation::Atomic(at(0), Atomic::Add(1)),
                Atomic::LEN as usize,
            ),
            Kind::Register => (Operation::Register, 0),
        };
        if matches!(kind, Kind::Send | Kind::WriteWithImmediate) {
            ends[1 - side].host.receives.push_back(place);
        }
        ends[side].post(operation, memory(side, index, len));
    }
    simulate(&mut ends, fates);

    for (side, work) in work.iter().enumerate() {
        let (own, peer, counter) = (
            &ends[side].host,
            &ends[1 - side].host,
            word(&before[1 - side]),
        );
        let good = own
            .completed
            .iter()
            .take_while(|&&status| status == Status::Success)
            .count();
        assert_eq!(own.completed.len(), work.len());
        assert!(own
            .completed
            .iter()
            .skip(good + 1)
            .all(|&status| status == Status::Flushed));
        assert!(own
            .completed
            .get(good)
            .is_none_or(|&status| status == Status::RetriesExceeded));
        assert_eq!(ends[side].qp.state() == QpState::Error, good < work.len());

        let of_kinds = |kinds: &'static [Kind]| {
            (0..work.len()).filter(move |&index| kinds.contains(&work[index].0))
        };
        let messages = Vec::from_iter(of_kinds(&[Kind::Send, Kind::WriteWithImmediate]));
        let arrived = Vec::from_iter(peer.arrived.iter().map_while(|arrival| arrival.ok()));
        assert!(arrived.len() >= messages.iter().filter(|&&index| index < good).count());
        for (arrival, &index) in arrived.iter().zip(&messages) {
            let place = memory(side, index, work[index].1);
            assert_eq!(
                (arrival.tag, arrival.len as usize),
                (Tag::Immediate(index as u32), place.len())
            );
            assert_eq!(peer.memory[place.clone()], before[side][place]);
        }
        for (index, &(kind, len)) in work.iter().enumerate().take(good) {
            let place = memory(side, index, len);
            match kind {
                Kind::Write => assert_eq!(peer.memory[place.clone()], before[side][place]),
                Kind::Read => assert_eq!(own.memory[place.clone()], before[1 - side][place]),
                _ => {}
            }
        }
        let adds = Vec::from_iter(of_kinds(&[Kind::Add]));
        for (count, &index) in adds.iter().enumerate().filter(|&(_, &index)| index < good) {
            assert_eq!(
                word(&own.memory[memory(side, index, 8)]),
                counter + count as u64
            );
        }
        assert!(word(&peer.memory) - counter <= adds.len() as u64);
    }
    ends.iter().all(|end| end.qp.state() != QpState::Error)
}

const CALM: Fate = Fate {
    copies: 1,
    micros: 10,
    room: 8,
};

proptest! {
    #[test]
    fn light_damage_is_always_mended(setup in setup(), work in [work(), work()], fates in fates(4)) {
        prop_assert!(exchange(setup, &work, fates.into_iter().chain(std::iter::repeat(CALM))));
    }

    #[test]
    fn heavy_loss_ends_in_delivery_or_the_right_error(setup in setup(), work in [work(), work()], fates in fates(90)) {
        exchange(setup, &work, fates.into_iter().cycle());
    }

    #[test]
    fn a_cut_cable_fails_what_had_not_finished(setup in setup(), work in [work(), work()], packets in 0..100usize) {
        let cut = std::iter::repeat(Fate { copies: 0, ..CALM });
        exchange(setup, &work, std::iter::repeat_n(CALM, packets).chain(cut));
    }
}
