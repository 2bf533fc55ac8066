// SPDX-License-Identifier: GPL-2.0

//! The table of QPs by QPN.

use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use kernel_ext::table::Table;
use rhfi_transport::qpn::Allocator;
use rhfi_verbs::QpType;
use rhfi_wire::Qpn;

/// The most QPs of processes.
pub(super) const MAX_QP: u32 = 1 << 14;
/// QPNs are below this.
pub(crate) const QPNS: u32 = rdma::with_reserve(MAX_QP);

struct Qpns {
    allocator: Allocator,
    /// A bit for each receive context that has been found to have no free QPN, so that not every
    /// further QP searches them all.
    exhausted: u64,
}

/// The QPs of the driver `D`.
#[pin_data]
pub(super) struct QpTable<D: rdma::Driver> {
    #[pin]
    qpns: Mutex<Qpns>,
    /// A slot that holds `None` is a QPN that is reserved for a QP that does not exist yet.
    slots: Table<Option<Arc<rdma::Qp<D>>>>,
}

impl<D: rdma::Driver> QpTable<D> {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            qpns <- new_mutex!(Qpns { allocator: Allocator::new(QPNS), exhausted: 0 }),
            slots: Table::new(QPNS as usize)?,
        })
    }

    pub(super) fn get(&self, qpn: Qpn) -> Option<Arc<rdma::Qp<D>>> {
        self.slots.slot(qpn.get() as usize)?.lock().clone()?
    }

    fn replace(&self, qpn: Qpn, value: Option<Option<Arc<rdma::Qp<D>>>>) {
        // The old QP is dropped after the slot's lock.
        let _old = self
            .slots
            .slot(qpn.get() as usize)
            .map(|slot| core::mem::replace(&mut *slot.lock(), value));
    }

    /// Reserves a QPN for a QP of `qp_type`: one that leads to the receive context `wanted`, if such a
    /// one is free.
    pub(super) fn reserve(
        &self,
        qp_type: QpType,
        wanted: usize,
        context_of: impl Fn(Qpn) -> usize,
    ) -> Result<Qpn> {
        let Qpns {
            allocator,
            exhausted,
        } = &mut *self.qpns.lock();
        let bit = 1u64.checked_shl(wanted as u32).unwrap_or(0);
        let free = |qpn: &Qpn| {
            self.slots
                .slot(qpn.get() as usize)
                .is_some_and(|slot| slot.lock().is_none())
        };
        let qpn = match qp_type {
            QpType::Smi => Some(Qpn::SMI).filter(free).ok_or(EBUSY),
            QpType::Gsi => Some(Qpn::GSI).filter(free).ok_or(EBUSY),
            _ if *exhausted & bit != 0 => allocator.next(free).ok_or(ENOSPC),
            _ => allocator
                .next(|qpn| context_of(*qpn) == wanted && free(qpn))
                .or_else(|| {
                    *exhausted |= bit;
                    allocator.next(free)
                })
                .ok_or(ENOSPC),
        }?;
        self.replace(qpn, Some(None));
        Ok(qpn)
    }

    /// Lets packets reach `qp`, whose QPN has been reserved.
    pub(super) fn insert(&self, qp: Arc<rdma::Qp<D>>) {
        self.replace(qp.number(), Some(Some(qp)));
    }

    /// Frees `qpn`, whether it has a QP or is only reserved.
    pub(super) fn remove(&self, qpn: Qpn) {
        self.replace(qpn, None);
        self.qpns.lock().exhausted = 0;
    }
}
