// SPDX-License-Identifier: GPL-2.0

//! The transmit side: PIO send contexts, SDMA engines and the loopback queue.
//!
//! A QP hands each packet to its [`TxPath`], which keeps its packets in order. If there is no room,
//! its QPN goes on an [`IoWait`] list, from which the caller takes it when an interrupt tells of room.

mod csrs;
mod engine;
mod iowait;
mod loopback;
mod path;
mod pio;
mod sdma;
mod txreq;
mod user_packet;

pub(crate) use csrs::SendCtxtCsrs;
pub(crate) use engine::{Doorbells, Tx};
pub(crate) use iowait::IoWait;
pub(crate) use path::{DescIndex, TxPath};
pub(crate) use pio::{PioStatus, SEND_CONTEXTS};
pub(crate) use sdma::{DescqStatus, SDMA_ENGINES};
pub(crate) use txreq::{TxError, TxReq, MAX_MTU};
pub(crate) use user_packet::UserPacket;
