// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Two queue pairs that are joined under a virtual clock.

mod datagrams;
mod numbers;
mod properties;
mod reliable;
mod rig;
