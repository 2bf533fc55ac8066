// SPDX-License-Identifier: MIT

//! Any accesses to a running chip, and any contents of its host's memory. The other chip is unharmed.

#![no_main]

#[allow(dead_code)]
#[path = "../../../../rhfi-fabric/tests/model/rig.rs"]
mod rig;

use rhfi_chip::{cce::ErrorBlock, txe, Reg, REG_SIZE};
use rig::{packet, Rig, CREDITS};
use std::sync::LazyLock;

/// The first of each array of registers, and the start of a send context.
static OFFSETS: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let is_first = |name: String| !name.ends_with(')') || name.ends_with("(0)");
    let registers = (0..txe::PIO_BASE)
        .step_by(REG_SIZE)
        .filter(|&it| Reg::decode(it).is_some_and(|reg| is_first(format!("{reg:?}"))));
    let blocks = (0..2 * txe::BLOCK)
        .step_by(REG_SIZE)
        .flat_map(|it| [it, it + txe::START_OF_PACKET]);
    registers
        .chain(blocks.map(|it| txe::PIO_BASE + it))
        .collect()
});

libfuzzer_sys::fuzz_target!(|steps: Vec<(u8, u16, u64)>| {
    let mut rig = Rig::active();
    for (kind, place, value) in steps {
        let (place, offset) = (
            usize::from(place),
            OFFSETS[usize::from(place) % OFFSETS.len()],
        );
        rig.at(0);
        match kind % 8 {
            0 => rig.with(|adapter| adapter.read_bar(offset, &mut [0; REG_SIZE])),
            1 => rig.with(|adapter| {
                adapter.host.memory[place..][..REG_SIZE].copy_from_slice(&value.to_le_bytes())
            }),
            2 => rig.at(place % 2).send(&packet(value as usize % 512), 0),
            3 => rig.pass(value % (1 << 22)),
            4 => rig.configure(place % 0x400 / 4 * 4, value),
            _ => rig.store(offset, value),
        }
    }
    assert_eq!(rig.at(1).errors(ErrorBlock::Cce), 0);
    assert!(rig.machine().memory[..CREDITS]
        .iter()
        .all(|&byte| byte == 0));
});
