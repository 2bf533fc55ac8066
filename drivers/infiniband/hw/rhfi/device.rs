// SPDX-License-Identifier: GPL-2.0

//! An adapter: all its parts, and their start and stop.

use crate::{
    chip::Chip,
    counters::{Events, Opcodes},
    dc8051::Dc8051,
    fault::Faults,
    loopback::{self, Loopback},
    moderation::Moderator,
    multicast::Groups,
    pio::Contexts,
    port::Port,
    qp::QpTable,
    receive::Receivers,
    sdma::{self, Engines},
    waiters::Waiters,
};
use kernel::{
    device::{Bound, Device},
    impl_has_delayed_work, impl_has_work, new_delayed_work, new_mutex, new_spinlock_irq, new_work,
    prelude::*,
    sync::{atomic::Atomic, Arc, Mutex, SpinLockIrq},
    workqueue::{DelayedWork, Work},
};
use rhfi_chip::Reg;
use rhfi_mgmt::Node;
use rhfi_transport::Endpoint;
use rhfi_wire::Guid;

const DESCRIPTION: &[u8] = b"Omni-Path HFI (rhfi)";

#[pin_data]
pub(crate) struct Hfi {
    /// What the node was at the probe.
    pub(crate) node: Node,
    pub(crate) firmware_version: [u8; 3],
    /// Changes go through [`Self::with_port`].
    #[pin]
    pub(crate) port: Mutex<Port>,
    /// The data path's copy of the port's settings.
    #[pin]
    pub(crate) endpoint: SpinLockIrq<Endpoint>,
    /// Counts its changes.
    pub(crate) endpoint_version: Atomic<u32>,
    #[pin]
    link_work: DelayedWork<Self>,
    #[pin]
    rescue_work: Work<Self, { sdma::RESCUE }>,
    #[pin]
    loopback_work: Work<Self, { loopback::DELIVERY }>,
    pub(crate) events: Arc<rdma::Events>,
    #[pin]
    pub(crate) qps: QpTable,
    #[pin]
    pub(crate) moderator: Moderator,
    #[pin]
    pub(crate) groups: Groups,
    #[pin]
    pub(crate) waiters: Waiters,
    #[pin]
    pub(crate) loopback: Loopback,
    pub(crate) contexts: Contexts,
    pub(crate) engines: Engines,
    pub(crate) receivers: Receivers,
    pub(crate) counts: Events,
    pub(crate) sent: Opcodes,
    pub(crate) received: Opcodes,
    #[pin]
    pub(crate) faults: Faults,
    /// The last to go, because that disables the device.
    pub(crate) chip: Chip,
}

impl_has_delayed_work! {
    impl HasDelayedWork<Self> for Hfi { self.link_work }
}

impl_has_work! {
    impl HasWork<Self, { sdma::RESCUE }> for Hfi { self.rescue_work }
    impl HasWork<Self, { loopback::DELIVERY }> for Hfi { self.loopback_work }
}

impl Hfi {
    fn new(device: &Device<Bound>, chip: Chip, dc8051: Dc8051) -> Result<Arc<Self>> {
        let node = Node {
            guid: Guid::new(chip.checked_read(Reg::Dc8051LocalGuid)?),
            device_id: chip.variant.raw(),
            revision: chip.revision.into(),
            capacity: crate::link::CAPACITY,
            description: core::array::from_fn(|index| DESCRIPTION.get(index).copied().unwrap_or(0)),
        };

        let firmware_version = dc8051.version;
        let port = Port::new(node, dc8051)?;
        let endpoint = port.endpoint();
        let init = try_pin_init!(Self {
            node,
            firmware_version,
            port <- new_mutex!(port),
            endpoint <- new_spinlock_irq!(endpoint),
            endpoint_version: Atomic::new(0),
            link_work <- new_delayed_work!("Hfi::link_work"),
            rescue_work <- new_work!("Hfi::rescue_work"),
            loopback_work <- new_work!("Hfi::loopback_work"),
            events: Arc::pin_init(rdma::Events::new(), GFP_KERNEL)?,
            qps <- QpTable::new(),
            moderator <- Moderator::new(),
            groups <- Groups::new(),
            waiters <- Waiters::new(),
            loopback <- Loopback::new(),
            contexts: Contexts::new(device, &chip)?,
            engines: Engines::new(device, &chip)?,
            receivers: Receivers::new(device, &chip)?,
            counts: Events::default(),
            sent: Opcodes::new()?,
            received: Opcodes::new()?,
            faults <- Faults::new(),
            chip,
        });
        Arc::pin_init(init, GFP_KERNEL)
    }

    fn start_engines(&self) -> Result {
        self.receivers.start(&self.chip)?;
        self.engines.start(&self.chip)?;
        self.contexts.start(&self.chip)
    }

    /// Throws away what the engines hold, as a link that has gone down requires.
    pub(crate) fn empty_engines(&self) -> Result {
        self.contexts.close();
        self.engines.close();
        self.chip.freeze(true)?;
        self.receivers.stop(&self.chip);
        self.chip.freeze(false)?;
        self.start_engines()
    }

    /// Gives a turn to every queue pair that waits for the chip.
    pub(crate) fn wake_senders(self: &Arc<Self>) {
        self.wake(crate::waiters::Line::Pio, || true);
        self.wake_for_sdma();
    }
}

/// An adapter whose engines may write to memory. Dropping this stops them.
pub(crate) struct Running(Arc<Hfi>);

impl Running {
    pub(crate) fn new(device: &Device<Bound>, chip: Chip, dc8051: Dc8051) -> Result<Self> {
        let running = Self(Hfi::new(device, chip, dc8051)?);
        let hfi = running.hfi();
        hfi.port.lock().program(&hfi.chip);
        hfi.start_engines()?;
        Ok(running)
    }

    pub(crate) fn hfi(&self) -> &Arc<Hfi> {
        &self.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        kernel_ext::work::disable_delayed_sync(&self.0);
        kernel_ext::work::disable_sync::<_, { sdma::RESCUE }>(&self.0);
        kernel_ext::work::disable_sync::<_, { loopback::DELIVERY }>(&self.0);
        self.0.chip.shut_down();
        self.0.engines.abandon();
    }
}
