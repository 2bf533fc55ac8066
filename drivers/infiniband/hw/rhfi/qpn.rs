// SPDX-License-Identifier: GPL-2.0

//! What a QPN is made of.
//!
//! The chip picks the receive context by bits 1 to 8 of the QPN, so those hold the context's number.
//! The other bits hold the QP's [`QpIndex`]. Any QP can thus have any context, and the tables of QPs
//! stay dense.

use kernel::prelude::*;
use rhfi_chip::rxe::{qp_map_index, KDETH_QP_PREFIX, QP_MAP_LEN};
use rhfi_wire::Qpn;

/// The most QPs of processes.
pub(crate) const MAX_QP: u32 = 1 << 14;

const CONTEXT_BITS: u32 = QP_MAP_LEN.ilog2();
/// The bit of an index that is below the context in a QPN.
const LOW_BIT: u32 = 1;

/// A QP's place in the driver's tables. QP0 and QP1 have the first two.
#[derive(Clone, Copy)]
pub(crate) struct QpIndex(u32);

impl QpIndex {
    /// The indices of QPs are below this.
    pub(crate) const COUNT: u32 = rdma::with_reserve(MAX_QP);

    pub(crate) const fn new(index: u32) -> Self {
        Self(index)
    }

    /// The place in which to look for `qpn`. The QP there may have another number.
    pub(crate) const fn of(qpn: Qpn) -> Self {
        Self((qpn.get() >> CONTEXT_BITS) & !LOW_BIT | qpn.get() & LOW_BIT)
    }

    pub(crate) const fn get(self) -> usize {
        self.0 as usize
    }

    /// The QPN with this index whose packets arrive in `rcv_context`.
    pub(crate) const fn qpn(self, rcv_context: usize) -> Qpn {
        let context = (rcv_context % QP_MAP_LEN) as u32;
        Qpn::new((self.0 & !LOW_BIT) << CONTEXT_BITS | context << 1 | self.0 & LOW_BIT)
    }
}

/// The receive context that gets the 9B packets of a QP.
pub(crate) const fn rcv_context_of(qpn: Qpn) -> usize {
    qp_map_index(qpn)
}

const LAST: Qpn = QpIndex(QpIndex::COUNT - 1).qpn(QP_MAP_LEN - 1);
static_assert!(QpIndex::of(LAST).0 == QpIndex::COUNT - 1 && rcv_context_of(LAST) == QP_MAP_LEN - 1);
// The chip takes a packet whose QPN has this top byte for one of PSM2's.
static_assert!((LAST.get().to_be_bytes()[1]) < KDETH_QP_PREFIX);
