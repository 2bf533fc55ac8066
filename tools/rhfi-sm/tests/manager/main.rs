// SPDX-License-Identifier: MIT

//! The manager on the emulated fabric, under a virtual clock.

mod admin;
mod files;
mod rig;
mod sweeps;
mod traps;
