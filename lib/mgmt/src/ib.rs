// SPDX-License-Identifier: GPL-2.0 OR MIT

//! InfiniBand management.

mod pma;
mod port_info;
mod sma;
