// SPDX-License-Identifier: GPL-2.0

//! The receive side: receive contexts, the steering of QPs to them, and their interrupt moderation.

mod context;
mod cq_stats;
pub(crate) mod csrs;
mod engine;
mod moderation;
mod packet;

pub(crate) use context::RcvContext;
pub(crate) use cq_stats::CqProfile;
pub(crate) use engine::Rx;
pub(crate) use moderation::{Cq, Moderator};
pub(crate) use packet::RxPacket;
