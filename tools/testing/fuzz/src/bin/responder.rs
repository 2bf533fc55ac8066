// SPDX-License-Identifier: MIT

//! Any packets for a connection that has requests of its own. They reach only what is open to them.

#![no_main]

#[allow(dead_code)]
#[path = "../../../../../lib/transport/tests/transport/rig.rs"]
mod rig;

use rhfi_verbs::{Atomic, Operation, Service, Tag};
use rhfi_wire::{
    header::{Aeth, AtomicEth, Reth},
    packet::Headers,
    Psn,
};
use rig::{at, Packet, Setup, BASE, KEY};
use std::sync::LazyLock;

/// What the peer may reach, followed by the memory of requests and receives.
const OPEN: usize = 2048;
const USED: usize = 2 * OPEN;

const SETUP: Setup = Setup {
    memory: USED + OPEN,
    ..Setup::RC
};

static UNTOUCHED: LazyLock<Vec<u8>> = LazyLock::new(|| SETUP.pair()[1].host.memory.clone());

/// An opcode, a PSN, a payload length, an address, a length, a key, a syndrome, and what to do next.
type Step = (u8, i8, u16, i16, u32, u8, u8, u8);

libfuzzer_sys::fuzz_target!(|input: (bool, u32, Vec<Step>)| {
    let (reliable, psn, steps) = input;
    let service = if reliable { Service::Rc } else { Service::Uc };
    let [mut peer, mut end] = Setup {
        service,
        psn: psn % (1 << 24),
        ..SETUP
    }
    .pair();
    peer.post(Operation::Send(Tag::None), 0..0);
    let template = peer.run()[0].headers();
    end.host.region.as_mut().unwrap().len = OPEN as u64;

    for (opcode, ahead, len, offset, claimed, key, syndrome, next) in steps {
        let (address, rkey, payload) = (
            BASE.wrapping_add_signed(offset.into()),
            KEY.0 ^ u32::from(key),
            [0xee; 300],
        );
        let mut headers = Headers {
            opcode,
            psn: Psn::new(psn.wrapping_add_signed(ahead.into()) % (1 << 24)),
            payload_len: usize::from(len) % payload.len(),
            reth: Reth {
                address,
                rkey,
                len: claimed,
            },
            atomic: AtomicEth {
                address,
                rkey,
                swap_or_add: 1,
                compare: 0,
            },
            aeth: Aeth {
                syndrome,
                message: 0,
            },
            ack_request: next & 0x80 != 0,
            ..template
        };
        headers.word.value = rkey;
        let mut bytes = vec![0; headers.packet_len()];
        if headers.emit(&mut bytes).is_some()
            && Headers::parse(headers.route.format, &bytes, bytes.len(), false).is_some()
        {
            end.take(&Packet::new(&headers, &payload[..headers.payload_len]));
        }
        let memory = OPEN..OPEN + usize::from(len) % OPEN;
        match next % 8 {
            0 => end.host.receives.push_back(memory),
            1 => end.post(Operation::Write(at(0), None), memory),
            2 if reliable => end.post(Operation::Read(at(0)), memory),
            3 if reliable => end.post(Operation::Atomic(at(0), Atomic::Add(1)), OPEN..OPEN + 8),
            4 if end.deadline.is_some() => drop(end.time_out()),
            5 => end.link.room = syndrome.into(),
            _ => drop(end.run()),
        }
    }
    assert!(end.host.memory[USED..] == UNTOUCHED[USED..]);
});
