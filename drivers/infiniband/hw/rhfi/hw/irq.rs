// SPDX-License-Identifier: GPL-2.0

//! The interrupt registers, and those of the error blocks behind them.

use super::chip::Chip;
use kernel::prelude::*;
use rhfi_chip::{
    cce::{CceIntClear, CceIntForce, CceIntMap, CceIntMask, CceIntStatus},
    irq::{ErrorBlock, IrqSource},
    misc::MiscErrStatus,
    sdma::SendDmaEngErrStatus,
    Reg,
};

/// An error that is back after this many clears in a row is masked.
const MAX_CLEARS: usize = 20;

/// Maps `source` to an MSI-X vector, clears it and unmasks it.
pub(crate) fn enable(chip: &Chip, source: IrqSource, vector: u8) {
    let (map, shift) = Reg::byte_of(CceIntMap, source.number());
    chip.write(
        map,
        chip.read(map) & !(u64::from(u8::MAX) << shift) | u64::from(vector) << shift,
    );
    clear(chip, source);
    let mask = CceIntMask(source.word());
    chip.write(mask, chip.read(mask) | source.bit());
}

/// Lets `source` interrupt again.
pub(crate) fn clear(chip: &Chip, source: IrqSource) {
    chip.write(CceIntClear(source.word()), source.bit());
}

/// Clears `sources`, which must share one `CceIntStatus`, and waits until the chip has.
pub(crate) fn clear_flushed(chip: &Chip, sources: impl IntoIterator<Item = IrqSource>) {
    let (word, bits) = sources.into_iter().fold((0, 0), |(_, bits), source| {
        (source.word(), bits | source.bit())
    });
    chip.write(CceIntClear(word), bits);
    chip.read(CceIntStatus(word));
}

/// Clears `source`, and says whether it had interrupted.
pub(crate) fn take(chip: &Chip, source: IrqSource) -> bool {
    let pending = Status::new(chip).has(source);
    if pending {
        clear(chip, source);
    }
    pending
}

/// Makes `source`, which is clear, interrupt.
pub(crate) fn force(chip: &Chip, source: IrqSource) {
    chip.write(CceIntForce(source.word()), source.bit());
}

/// Makes `source`, which is still set, interrupt again.
pub(crate) fn retrigger(chip: &Chip, source: IrqSource) {
    clear(chip, source);
    force(chip, source);
}

/// Tells which sources have interrupted. Those that share a `CceIntStatus` should be asked for in a
/// row, so that it is read once.
pub(crate) struct Status<'a> {
    chip: &'a Chip,
    /// The index of the last that was read, and its value.
    word: Option<(usize, u64)>,
}

impl<'a> Status<'a> {
    pub(crate) fn new(chip: &'a Chip) -> Self {
        Self { chip, word: None }
    }

    pub(crate) fn has(&mut self, source: IrqSource) -> bool {
        let index = source.word();
        self.word.take_if(|(read, _)| *read != index);
        let read = || (index, self.chip.try_read(CceIntStatus(index)).unwrap_or(0));
        self.word.get_or_insert_with(read).1 & source.bit() != 0
    }
}

/// Clears the source of each of `blocks` that has interrupted, and then calls `handle` for it.
pub(crate) fn for_each_pending(
    chip: &Chip,
    blocks: impl Iterator<Item = ErrorBlock>,
    mut handle: impl FnMut(ErrorBlock),
) {
    let mut status = Status::new(chip);
    for block in blocks.filter(|&block| status.has(IrqSource::Error(block))) {
        clear(chip, IrqSource::Error(block));
        handle(block);
    }
}

/// Clears the errors of `block` until there are none, and passes `handle` the unmasked ones of each
/// round. An error that never ends is masked.
pub(crate) fn clear_down(chip: &Chip, block: ErrorBlock, mut handle: impl FnMut(u64)) {
    let regs = block.regs();
    for clears in 0..=MAX_CLEARS {
        let status = chip.try_read(regs.status).unwrap_or(0);
        let errors = if status == 0 {
            0
        } else {
            status & chip.read(regs.mask)
        };
        if errors == 0 {
            return;
        }
        chip.write(regs.clear, status);
        handle(errors);
        if clears == MAX_CLEARS {
            dev_err!(
                chip.device(),
                "{block:?} repeats the errors {errors:#x}: masking them\n"
            );
            mask_errors(chip, block, errors);
        }
    }
}

/// The errors of `block` that never interrupt.
pub(crate) const fn ignored_errors(block: ErrorBlock) -> u64 {
    match block {
        // Every halt sets this bit. One that the driver has not asked for sets another too.
        ErrorBlock::SdmaEngine(_) => SendDmaEngErrStatus::HALT.bits(),
        // Whoever loads an image reads these, and they cannot be cleared until the next load.
        ErrorBlock::Misc => {
            MiscErrStatus::KEY_MISMATCH.bits() | MiscErrStatus::FW_AUTH_FAILED.bits()
        }
        _ => 0,
    }
}

/// Forgets the old errors of `block`, and lets new ones interrupt.
pub(crate) fn unmask_errors(chip: &Chip, block: ErrorBlock) {
    chip.write(block.regs().clear, u64::MAX);
    chip.write(block.regs().mask, !ignored_errors(block));
}

/// Keeps `errors` of `block` from interrupting again.
pub(super) fn mask_errors(chip: &Chip, block: ErrorBlock, errors: u64) {
    let mask = block.regs().mask;
    chip.write(mask, chip.read(mask) & !errors);
}
