// SPDX-License-Identifier: MIT

//! Any accesses to a running HFI, and any contents of its host's memory. Its neighbor is unharmed.

#![no_main]

#[allow(dead_code)]
#[path = "../../../../rhfi-fabric/tests/model/rig.rs"]
mod rig;

use rhfi_chip::{
    cce::CceErrStatus,
    rxe::{self, TidFlow, ARRAY_PAGE},
    sdma::*,
    txe::{Pbc, BLOCK, PIO_BASE, PIO_WINDOW, START_OF_PACKET},
    REG_SIZE,
};
use rhfi_wire::{kdeth::Kdeth, Psn, DWORD};
use rig::{csr_offsets, packet, user::*, with_pbc, Rig, CREDIT_RETURN};
use std::sync::LazyLock;

/// Where SDMA engine 0 has its descq, and a KDETH packet to fetch. The input can change both.
const DESCQ: usize = 0x8000;
const STAGED: usize = 0x9000;

/// The neighbor's expected buffers, which are the last of its memory that a packet may reach.
const TIDS: usize = 4;

/// The CSRs, with those of the process's contexts, and the first two blocks of both send contexts
/// in both of their windows.
static OFFSETS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let users = rhfi_chip::registers().filter_map(|reg| {
        let (_, stride) = reg.array().filter(|&(len, _)| len == rxe::CONTEXTS)?;
        Some(reg.offset()? + USER * stride)
    });
    let pio = (PIO_BASE..PIO_BASE + 2 * BLOCK)
        .step_by(REG_SIZE)
        .flat_map(|it| [it, it + USER * PIO_WINDOW])
        .flat_map(|it| [it, it + START_OF_PACKET]);
    let flow = flow_reg().offset();
    csr_offsets().chain(users).chain(flow).chain(pio).collect()
});

fn poke(rig: &mut Rig, address: usize, bytes: &[u8]) {
    rig.with(|adapter| adapter.host.memory[address..][..bytes.len()].copy_from_slice(bytes));
}

/// A process with expected buffers and a flow at each end, and a running SDMA engine at HFI 0.
fn start() -> Rig {
    let mut rig = Rig::with_processes();
    rig.on_both(|rig| {
        (0..TIDS).for_each(|tid| rig.set_tid(tid, TID_BUFFERS + tid * ARRAY_PAGE, ARRAY_PAGE));
        let flow = TidFlow::VALID.mask() | TidFlow::HDR_SUPP_ENABLE.mask();
        rig.write(flow_reg(), flow.raw());
    });
    poke(
        &mut rig,
        STAGED,
        &with_pbc(&Psm::eager(0).bytes(), Pbc::ZERO),
    );
    rig.write(SendDmaBaseAddr(0), DESCQ as u64);
    rig.write(SendDmaLenGen(0), SendDmaLenGen::LENGTH.put(1));
    rig.write(SendDmaCtrl(0), SendDmaCtrl::ENABLE.mask());
    rig
}

/// Adds a descriptor for bytes at [`STAGED`]. `shape` is the top of its first word.
fn submit(rig: &mut Rig, shape: usize, qw1: u64) {
    let qw0 = DescQw0::PHY_ADDR.replace(DescQw0::from_raw((shape as u64) << 48), STAGED as u64);
    let tail = rig.read(SendDmaTail(0)) as usize % DESCQ_GROUP;
    poke(
        rig,
        DESCQ + tail * DESC_LEN,
        [qw0.raw(), qw1].map(u64::to_le_bytes).as_flattened(),
    );
    rig.write(SendDmaTail(0), ((tail + 1) % DESCQ_GROUP) as u64);
}

libfuzzer_sys::fuzz_target!(|steps: Vec<(u8, u16, u64)>| {
    let mut rig = start();
    for (kind, place, value) in steps {
        let place = usize::from(place);
        let offset = OFFSETS[place % OFFSETS.len()];
        rig.at(0);
        match kind % 11 {
            0 => rig.with(|adapter| adapter.read_bar(offset, &mut [0; REG_SIZE])),
            1 => poke(&mut rig, place, &value.to_le_bytes()),
            2 => rig.at(place % 2).send(&packet(value as usize % 512)),
            3 => rig.pass(value % (1 << 22)),
            4 => rig.configure(place % 0x400 / 4 * 4, value),
            5 => {
                let packet = Psm::eager(place / 2 % (MTU / DWORD) * DWORD)
                    .with(Kdeth::from_raw(u64::from(value as u32)))
                    .psn(Psn::new((value >> u32::BITS) as u32));
                rig.at(place % 2).send_user(&packet.bytes());
            }
            6 => submit(&mut rig, place, value),
            7 => rig.with(|adapter| adapter.write_bar(offset, &value.to_le_bytes()[..DWORD])),
            _ => rig.store(offset, value),
        }
    }
    assert_eq!(rig.at(1).read(CceErrStatus), CceErrStatus::ZERO);
    let memory = &rig.machine().memory;
    for untouched in [
        &memory[..CREDIT_RETURN],
        &memory[TID_BUFFERS + TIDS * ARRAY_PAGE..],
    ] {
        assert!(untouched.iter().all(|&byte| byte == 0));
    }
});
