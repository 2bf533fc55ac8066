// SPDX-License-Identifier: GPL-2.0

//! `/dev/hfi1_N`, through which processes get contexts of their own, as PSM2 needs.
//!
//! [`UserContexts`] shares the chip out, and hears of the link. An open file may be assigned a
//! subcontext: its part in a context, with its own SDMA requests and TIDs. `rhfi_psm` parses and
//! checks all that a process supplies.
//!
//! A process can hold up its own page faults and allocations for as long as it likes. So its memory
//! is copied and pinned under no lock, and nothing is allocated under a lock that the link or an
//! interrupt needs.

mod context;
mod contexts;
mod file;
mod receive;
mod sdma;
mod send;
mod subcontext;
mod tids;

pub(crate) use contexts::UserContexts;
pub(crate) use file::Node;

use kernel::{device::Device, prelude::*};
use rhfi_psm::Refusal;

/// Logs why a request is refused, and returns the errno that hfi1 has for that.
fn refuse(device: &Device, refusal: Refusal) -> Error {
    kernel_ext::log::debug(device, format_args!("refusing a process: {refusal}"));
    match refusal {
        Refusal::Version => ENODEV,
        Refusal::UnknownPKey => ENOENT,
        Refusal::PortDown => ECOMM,
        _ => EINVAL,
    }
}
