// SPDX-License-Identifier: GPL-2.0

//! The table of QPs.

use crate::qpn::QpIndex;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};
use kernel_ext::table::Table;
use rhfi_transport::qpn::Allocator;
use rhfi_verbs::QpType;
use rhfi_wire::Qpn;

/// The QPs of the driver `D`.
#[pin_data]
pub(super) struct QpTable<D: rdma::Driver> {
    /// Its numbers are taken as indices.
    #[pin]
    allocator: Mutex<Allocator>,
    /// A slot that holds `None` is reserved for a QP that does not exist yet.
    slots: Table<Option<Arc<rdma::Qp<D>>>>,
}

impl<D: rdma::Driver> QpTable<D> {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            allocator <- new_mutex!(Allocator::new(QpIndex::COUNT)),
            slots: Table::new(QpIndex::COUNT as usize)?,
        })
    }

    pub(super) fn at(&self, index: QpIndex) -> Option<Arc<rdma::Qp<D>>> {
        self.slots.slot(index.get())?.lock().clone()?
    }

    pub(super) fn get(&self, qpn: Qpn) -> Option<Arc<rdma::Qp<D>>> {
        self.at(QpIndex::of(qpn)).filter(|qp| qp.number() == qpn)
    }

    fn replace(&self, qpn: Qpn, value: Option<Option<Arc<rdma::Qp<D>>>>) {
        // The old QP is dropped after the slot's lock.
        let _old = self
            .slots
            .slot(QpIndex::of(qpn).get())
            .map(|slot| core::mem::replace(&mut *slot.lock(), value));
    }

    /// Reserves a QPN for a QP of `qp_type`. Unless the type fixes it, it leads to `rcv_context`.
    pub(super) fn reserve(&self, qp_type: QpType, rcv_context: usize) -> Result<Qpn> {
        let allocator = &mut *self.allocator.lock();
        let free = |qpn: &Qpn| {
            self.slots
                .slot(QpIndex::of(*qpn).get())
                .is_some_and(|slot| slot.lock().is_none())
        };
        let steered = |number: Qpn| QpIndex::new(number.get()).qpn(rcv_context);
        let qpn = match qp_type {
            QpType::Smi => Some(Qpn::SMI).filter(free).ok_or(EBUSY),
            QpType::Gsi => Some(Qpn::GSI).filter(free).ok_or(EBUSY),
            _ => allocator
                .next(|&number| free(&steered(number)))
                .map(steered)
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
    }
}
