// SPDX-License-Identifier: GPL-2.0

//! The queue pairs by number, and what the driver keeps for each.

use crate::{
    device::Hfi,
    sdma::Doorbells,
    transmit::{Flow, Outlet, Ticket},
};
use core::time::Duration;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{atomic::Acquire, Arc, Mutex},
};
use kernel_ext::table::Table;
use rhfi_transport::{qpn::Allocator, Endpoint, QueuePair};
use rhfi_verbs::Service;
use rhfi_wire::Qpn;

pub(crate) type Qp = rdma::Qp<Hfi>;
pub(crate) type Queues<'a> = rdma::Queues<'a, Hfi>;
type Context<'a, 'q, 'w> = rhfi_transport::Context<'a, Queues<'q>, Outlet<'w>>;

/// Queue pair numbers are below this.
pub(crate) const LIMIT: u32 = 1 << 14;

/// A queue pair that has found no room tries again after this long, if nothing wakes it before.
const RETRY: Duration = Duration::from_millis(100);

/// What is under a queue pair's lock.
pub(crate) struct State {
    pub(crate) transport: QueuePair<Ticket>,
    /// A copy of [`Hfi::endpoint`], so that packets need no lock of the device, and its version.
    pub(crate) port: Endpoint,
    version: u32,
    pub(crate) flow: Flow,
}

impl State {
    #[inline(never)]
    pub(crate) fn new(hfi: &Hfi, number: Qpn, service: Service) -> Result<KBox<Self>> {
        let init = try_init!(Self {
            transport: QueuePair::new(number, service),
            version: hfi.endpoint_version.load(Acquire),
            port: *hfi.endpoint.lock(),
            flow: Flow::new(number, service, hfi.receivers.of_qp(number)),
        });
        KBox::init(init, GFP_KERNEL)
    }

    /// Lets `action` at the transport. What that sends by SDMA waits for `doorbells`.
    pub(crate) fn enter<'q, R>(
        &mut self,
        hfi: &Arc<Hfi>,
        queues: &mut Queues<'q>,
        doorbells: &mut Doorbells<'_>,
        action: impl FnOnce(&mut QueuePair<Ticket>, &mut Context<'_, 'q, '_>) -> R,
    ) -> R {
        let version = hfi.endpoint_version.load(Acquire);
        if version != self.version {
            (self.version, self.port) = (version, *hfi.endpoint.lock());
        }
        let wire = &mut Outlet {
            hfi,
            port: &self.port,
            flow: &mut self.flow,
            unrung: &mut doorbells.engines,
        };
        action(
            &mut self.transport,
            &mut Context {
                queues,
                wire,
                port: &self.port,
            },
        )
    }

    /// Sends and completes all that it can.
    pub(crate) fn run(
        &mut self,
        hfi: &Arc<Hfi>,
        queues: &mut Queues<'_>,
        doorbells: &mut Doorbells<'_>,
    ) {
        if let Some(deadline) =
            self.enter(hfi, queues, doorbells, |transport, cx| transport.run(cx))
        {
            queues.set_alarm(deadline);
        }
        if self.flow.take_stall() {
            queues.set_alarm(rdma::now().saturating_add(RETRY));
        }
    }
}

#[pin_data]
pub(crate) struct QpTable {
    #[pin]
    allocator: Mutex<Allocator>,
    /// A number is taken before its queue pair exists.
    slots: Table<Option<Arc<Qp>>>,
}

impl QpTable {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            allocator <- new_mutex!(Allocator::new(LIMIT)),
            slots: Table::new(LIMIT as usize)?,
        })
    }

    pub(crate) fn get(&self, qpn: Qpn) -> Option<Arc<Qp>> {
        self.slots.slot(qpn.get() as usize)?.lock().clone()?
    }

    fn replace(&self, qpn: Qpn, value: Option<Option<Arc<Qp>>>) {
        let _old = self
            .slots
            .slot(qpn.get() as usize)
            .map(|slot| core::mem::replace(&mut *slot.lock(), value));
    }

    /// Takes a number for `service`: a `preferred` one, if such a one is free.
    pub(crate) fn reserve(&self, service: Service, preferred: impl Fn(Qpn) -> bool) -> Result<Qpn> {
        let mut allocator = self.allocator.lock();
        let free = |qpn: &Qpn| {
            self.slots
                .slot(qpn.get() as usize)
                .is_some_and(|slot| slot.lock().is_none())
        };
        let qpn = match service {
            Service::Smi => Some(Qpn::SMI).filter(free).ok_or(EBUSY),
            Service::Gsi => Some(Qpn::GSI).filter(free).ok_or(EBUSY),
            _ => allocator
                .next(|qpn| preferred(*qpn) && free(qpn))
                .or_else(|| allocator.next(free))
                .ok_or(ENOMEM),
        }?;
        self.replace(qpn, Some(None));
        Ok(qpn)
    }

    pub(crate) fn insert(&self, qp: Arc<Qp>) {
        self.replace(qp.number(), Some(Some(qp)));
    }

    pub(crate) fn remove(&self, qpn: Qpn) {
        self.replace(qpn, None);
    }
}
