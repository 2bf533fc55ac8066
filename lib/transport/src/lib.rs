// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The InfiniBand transport: RC, UC and UD queue pairs (QPs), in 9B and 16B packets.
//!
//! A [`QueuePair`] does no I/O, allocates nothing and reads no clock. Each call gets a [`Context`]:
//! the QP's work queues and memory, the driver's transmit path, and the parameters of the port.
//!
//! # Sources
//!
//! Each protocol rule cites the C that shows it, under Linux's `drivers/infiniband`: `rxe_*.c` is
//! in `sw/rxe`, "rdmavt" is `sw/rdmavt` and "hfi1" is `hw/hfi1`. Sections of the InfiniBand
//! Architecture Specification (IBA), and compliance statements such as C9-88, are given as those
//! files quote them.

#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod compat;
mod completer;
mod config;
mod context;
mod opa_port;
mod port;
mod progress;
mod qp;
pub mod qpn;
mod requester;
mod responder;
mod route;
mod sequence;
mod timers;
mod trace;
mod ud;

#[allow(deprecated)]
pub use compat::{Channels, Endpoint, Incident, GIDS, NO_PARTITION, PKEYS};
pub use context::{AckCount, Context, Payload, PortCount, Stalled, Wire};
pub use opa_port::OpaPortParams;
pub use port::{PortParams, SlScVlMap, GID_TBL_LEN, NO_PKEY_INDEX, PKEY_TBL_LEN};
pub use progress::Progress;
pub use qp::QueuePair;
pub use trace::{QpError, RetryCause, RxDrop, Trace, TxDrop};
