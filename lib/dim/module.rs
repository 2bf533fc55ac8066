// SPDX-License-Identifier: GPL-2.0

//! `dimlib.ko`. The logic is in `src/`, and its C interface in `rust/dim`.

use kernel::prelude::*;

module! {
    type: DimLib,
    name: "dimlib",
    description: "Dynamic Interrupt Moderation (DIM) library, in Rust",
    license: "GPL v2",
}

struct DimLib;

impl kernel::Module for DimLib {
    fn init(_module: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}
