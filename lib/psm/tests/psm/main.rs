// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a process supplies to `/dev/hfi1_N`, and what it is given.

mod contexts;
mod forgery;
mod packets;
mod rig;
mod tids;
