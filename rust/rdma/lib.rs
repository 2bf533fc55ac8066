// SPDX-License-Identifier: GPL-2.0

//! RDMA devices whose queues are kept in software, under ib_core.
//!
//! A driver implements [`Driver`] and makes a [`Registration`]. Work requests hold addresses that
//! are valid only until they complete, so this crate owns the work queues and the completion
//! queues, and lends a request's memory to the driver only while the request is outstanding.
//!
//! Kernel clients get datagram queue pairs. Processes can open the device, query it and receive
//! its events.
//!
//! Locks are taken in this order: a queue pair's send queue, its receive queue, a completion
//! queue. All of them turn interrupts off.
//!
//! C header: `include/rdma/ib_verbs.h`

#![deny(clippy::arithmetic_side_effects, clippy::indexing_slicing)]

#[allow(clippy::all, clippy::arithmetic_side_effects, clippy::indexing_slicing)]
#[allow(
    clippy::undocumented_unsafe_blocks,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::cast_lossless
)]
#[allow(dead_code, missing_docs, unreachable_pub, unsafe_op_in_unsafe_fn)]
#[allow(
    improper_ctypes,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals
)]
mod bindings {
    include!(concat!(env!("RHFI_BINDINGS"), "/rdma/generated.rs"));
}

mod ah;
mod cq;
mod device;
mod mad;
mod object;
mod port;
mod qp;
mod registration;
mod ring;
mod stats;
mod wr;

pub use ah::{AddressVector, GlobalRoute};
pub use device::{DeviceAttr, NODE_DESC_LEN};
pub use mad::{Mad, MadOutcome, MadSource};
pub use port::{Event, Events, PortAttr};
pub use qp::{Arrival, Progress, Qp, QpAttr, QpKind};
pub use registration::Registration;
pub use wr::{RecvBuffer, SendRequest, GRH_LEN, MAX_SGE};

use kernel::{prelude::*, sync::Arc};

/// The number of a device's only port.
const PORT: u32 = 1;

/// An InfiniBand channel adapter with one port. Methods may sleep unless they say otherwise.
pub trait Driver: Send + Sync + Sized + 'static {
    /// What the driver keeps for a completion queue.
    type Cq: Send + Sync;

    /// The module that holds the driver.
    type Module: kernel::module::ModuleMetadata;

    /// The driver's number in `enum rdma_driver_id`, by which userspace finds its provider.
    const ID: u32;

    /// The version of that provider's interface.
    const ABI_VERSION: u32;

    /// Whether the port also handles Omni-Path MADs.
    const OMNI_PATH: bool;

    /// The names of the port's `hw_counters`.
    const COUNTERS: &'static [&'static CStr];

    /// What the device is and its limits, which this crate enforces. They must not change.
    fn device_attr(&self) -> DeviceAttr;

    /// Changes the text that describes the node to managers.
    fn set_node_description(self: &Arc<Self>, text: &[u8; NODE_DESC_LEN]);

    /// The present condition of the port.
    fn port_attr(&self) -> PortAttr;

    /// Sets and then clears bits of the port's capability mask.
    fn modify_capabilities(self: &Arc<Self>, set: u32, clear: u32);

    /// Entry `index` of the partition table.
    fn pkey(&self, index: u16) -> Option<u16>;

    /// Reads the counters, in the order of [`Self::COUNTERS`].
    fn read_counters(&self, values: &mut [u64]);

    /// Offers a management datagram to the port's own agents.
    fn process_mad(self: &Arc<Self>, mad: Mad<'_>) -> MadOutcome;

    /// Sets up a completion queue whose events come from interrupt `vector`.
    fn create_cq(&self, vector: u32) -> Result<Self::Cq>;

    /// Lets the queue's interrupts wait for `count` completions or `micros` microseconds.
    fn moderate_cq(&self, cq: &Self::Cq, count: u16, micros: u16);

    /// Forgets a completion queue that no queue pair uses any more.
    fn destroy_cq(&self, cq: &Self::Cq);

    /// Chooses a number for a queue pair of `kind` whose receives complete on `recv_cq`. The driver
    /// passes that to `create`, keeps the result until [`Self::destroy_qp`], and returns it.
    fn create_qp(
        &self,
        kind: QpKind,
        recv_cq: &Self::Cq,
        create: impl FnOnce(u32) -> Result<Arc<Qp<Self>>>,
    ) -> Result<Arc<Qp<Self>>>;

    /// Forgets a queue pair. References that the driver still holds find its queues empty.
    fn destroy_qp(&self, qp: &Qp<Self>);

    /// Tells the driver that [`Qp::send`] has work. Must not sleep.
    fn doorbell(&self, qp: &Qp<Self>);
}
