// SPDX-License-Identifier: GPL-2.0

//! The link and its port: LNI, the logical states, link credits, counters, and the view that the
//! SMA and the PMA have of all that.
//!
//! The layer above hears of changes through [`PortClient`], and its user contexts through
//! [`UserClient`].

mod agents;
mod counters;
mod credits;
mod freeze;
mod hw_counters;
mod lni;
mod media;
mod port;
mod settings;
mod state;

pub(crate) use freeze::{Engines, UserClient};
pub(crate) use hw_counters::{device::DEVICE_COUNTER_NAMES, port::PORT_COUNTER_NAMES};
pub(crate) use media::Media;
pub(crate) use port::{LockedPort, Port, PortClient};
pub(crate) use settings::sc_to_vlt;
pub(crate) use state::Halt;
