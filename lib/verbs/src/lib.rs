// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the users of an RDMA device ask of it, and the memory that they lend it.
//!
//! This is the language between a transport and whatever keeps its queues, which is [`Queues`].

#![cfg_attr(not(CONFIG_RUST), no_std)]
#![forbid(unsafe_code)]
#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#![deny(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod memory;
mod qp;
mod queues;
mod request;
mod ring;

pub use memory::{spans, Access, Denied, Key, Paging, Region, Remote, Sge};
pub use qp::{
    Address, Attributes, Change, Event, Global, QpState, Service, MAX_MESSAGE, MAX_READS,
};
pub use queues::{Arrival, Buffer, Queues, Sender, Serial, Status};
pub use request::{Atomic, Destination, Operation, Request, Tag};
pub use ring::{pack_receive, unpack_receive, Indices};
