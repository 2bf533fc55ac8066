// SPDX-License-Identifier: GPL-2.0

//! What a QPN is made of.
//!
//! The chip picks the receive context by the low bits of the QPN. So bits 1 to 7 hold the context's
//! number, and the bits above them the QP's [`QpIndex`]. Any QP can thus have any context, and the
//! tables of QPs stay dense.

use kernel::prelude::*;
use rhfi_chip::rxe::{qp_map_index, KDETH_QP_PREFIX};
use rhfi_wire::Qpn;

/// The most QPs of processes.
pub(crate) const MAX_QP: u32 = 1 << 14;

const INDEX_SHIFT: u32 = 8;
const CONTEXT_SHIFT: u32 = 1;
/// A QPN can name the receive contexts below this.
pub(crate) const MAX_RCV_CONTEXTS: usize = 1 << (INDEX_SHIFT - CONTEXT_SHIFT);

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
        match qpn {
            Qpn::GSI => Self(qpn.get()),
            _ => Self(qpn.get() >> INDEX_SHIFT),
        }
    }

    pub(crate) const fn get(self) -> usize {
        self.0 as usize
    }

    /// The QPN with this index whose packets arrive in `rcv_context`. It is not for QP0 or QP1.
    pub(crate) const fn qpn(self, rcv_context: usize) -> Qpn {
        let context = (rcv_context % MAX_RCV_CONTEXTS) as u32;
        Qpn::new((self.0 << INDEX_SHIFT) | (context << CONTEXT_SHIFT))
    }
}

/// The receive context that gets the 9B packets of a QP.
pub(crate) const fn rcv_context_of(qpn: Qpn) -> usize {
    qp_map_index(qpn) % MAX_RCV_CONTEXTS
}

// The chip takes a packet whose QPN has this top byte for one of PSM2's.
static_assert!(QpIndex(QpIndex::COUNT).qpn(0).get().to_be_bytes()[1] < KDETH_QP_PREFIX);
