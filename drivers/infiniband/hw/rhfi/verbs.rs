// SPDX-License-Identifier: GPL-2.0

//! What ib_core calls, and the QPs behind it.
//!
//! [`IbDevice`] is the driver of the `rdma` crate. [`DataPath`] runs QPs: it joins the transport of
//! each to the transmit side, and brings it its packets.

mod data_path;
mod device;
mod mcast;
mod qp;
mod receive;
mod send;
mod status;
mod sysfs;
mod trace;
mod traps;

pub(crate) use data_path::DataPath;
pub(crate) use device::IbDevice;
pub(crate) use status::QpSnapshot;
