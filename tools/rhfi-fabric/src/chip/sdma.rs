// SPDX-License-Identifier: MIT

//! The SDMA engines. They start, halt and clean up, but fetch no descriptors.

use super::{Adapter, Host};
use rhfi_chip::txe::{sdma_ctrl, sdma_status, SDMA_ENGINES};

#[derive(Clone, Copy, Default)]
struct Engine {
    running: bool,
    cleaned_up: bool,
}

#[derive(Default)]
pub(super) struct Sdma([Engine; SDMA_ENGINES]);

impl<H: Host> Adapter<H> {
    pub(super) fn set_sdma_ctrl(&mut self, number: usize, ctrl: u64) {
        let engine = &mut self.engines.sdma.0[number];
        engine.running = sdma_ctrl::ENABLE.get(ctrl) && !sdma_ctrl::HALT.get(ctrl);
        engine.cleaned_up = !engine.running && (engine.cleaned_up || sdma_ctrl::CLEAN_UP.get(ctrl));
    }

    pub(super) fn sdma_status(&self, number: usize) -> u64 {
        let engine = self.engines.sdma.0[number];
        sdma_status::HALTED.put(!engine.running) | sdma_status::CLEANED_UP.put(engine.cleaned_up)
    }
}
