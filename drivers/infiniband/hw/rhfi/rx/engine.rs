// SPDX-License-Identifier: GPL-2.0

//! The receive engine (RXE) as a whole: its contexts, and which QPs each one serves.
//!
//! Context 0, the control context, serves QP0, QP1, multicast and all 16B packets. Each completion
//! vector has two of the others: one for the CQs that DIM tunes, and one for the rest, which would
//! otherwise keep the first from being moderated. The last contexts are spares, for further CQs that
//! DIM tunes.

use super::context::{RcvContext, CTRL_CONTEXT, EAGER_BUFFERS};
use crate::{hw::Chip, qpn::MAX_RCV_CONTEXTS};
use core::ops::Range;
use kernel::{
    device::{Bound, Device},
    dma::DmaAddress,
    prelude::*,
    sync::Arc,
};
use rhfi_chip::rxe::{
    self, RcvArrayCnt, RcvBthQp, RcvBypass, RcvContexts, RcvCtrl, RcvMulticast, RcvQpMapTable,
    RcvVl15, KDETH_QP_PREFIX, QP_MAP_LEN,
};
use rhfi_wire::{header16, DWORD};

const MAX_COMP_VECTORS: u32 = 16;
const CONTEXTS_PER_VECTOR: usize = 2;
/// There is a spare context for each vector, and at least this many.
const MIN_SPARE_CONTEXTS: usize = 4;

static_assert!((MAX_COMP_VECTORS as usize) < MAX_RCV_CONTEXTS / (CONTEXTS_PER_VECTOR + 1));

/// The receive contexts in use.
pub(crate) struct Rx {
    contexts: Pin<KBox<[RcvContext]>>,
    comp_vectors: usize,
    chip: Arc<Chip>,
}

impl Rx {
    /// Allocates the contexts of a completion vector for each CPU, as far as the chip has room.
    pub(crate) fn new(device: &Device<Bound>, chip: &Arc<Chip>) -> Result<Arc<Self>> {
        let fitting = (chip.checked_read(RcvContexts)? as usize)
            .min(chip.checked_read(RcvArrayCnt)? as usize / EAGER_BUFFERS);
        let vectors = (kernel::cpu::nr_cpu_ids().min(MAX_COMP_VECTORS) as usize)
            .min(fitting.saturating_sub(1) / CONTEXTS_PER_VECTOR);
        if vectors == 0 {
            dev_err!(
                device,
                "the chip has room for only {fitting} receive contexts\n"
            );
            return Err(ENODEV);
        }
        let count = vectors
            .saturating_mul(CONTEXTS_PER_VECTOR)
            .saturating_add(1)
            .saturating_add(vectors.max(MIN_SPARE_CONTEXTS))
            .min(fitting);
        let contexts = KBox::pin_slice(
            |number| RcvContext::new(device, chip, number),
            count,
            GFP_KERNEL,
        )?;
        Ok(Arc::new(
            Self {
                contexts,
                comp_vectors: vectors,
                chip: chip.clone(),
            },
            GFP_KERNEL,
        )?)
    }

    /// The contexts, by number.
    pub(crate) fn contexts(&self) -> &[RcvContext] {
        &self.contexts
    }

    /// The receive contexts and the entries of `RcvArray` that the kernel does not use.
    pub(crate) fn unused(&self) -> Result<(Range<usize>, Range<usize>)> {
        let used = self.contexts.len();
        let contexts = (self.chip.checked_read(RcvContexts)? as usize).min(rxe::CONTEXTS);
        let entries = self.chip.checked_read(RcvArrayCnt)? as usize;
        Ok((used..contexts, used.saturating_mul(EAGER_BUFFERS)..entries))
    }

    /// Where any context may write its tail while it is being disabled, until the RXE is stopped.
    pub(crate) fn dummy_tail(&self) -> Result<DmaAddress> {
        let control = self.contexts.get(CTRL_CONTEXT);
        control.map(RcvContext::dummy_tail).ok_or(ENODEV)
    }

    pub(crate) fn num_comp_vectors(&self) -> usize {
        self.comp_vectors
    }

    /// The contexts for CQs that DIM tunes: the spares, and then those of the vectors.
    pub(super) fn adaptive_contexts(&self) -> impl Iterator<Item = usize> {
        let last_of_vectors = self.comp_vectors.saturating_mul(CONTEXTS_PER_VECTOR);
        let spares = last_of_vectors.saturating_add(1)..self.contexts.len();
        Iterator::chain(spares, 1..=self.comp_vectors)
    }

    /// The context for the CQs of `comp_vector` that DIM tunes, if `adaptive`, or for its others.
    pub(super) fn context_of_vector(&self, comp_vector: u32, adaptive: bool) -> usize {
        let before = if adaptive { 0 } else { self.num_comp_vectors() };
        (comp_vector as usize)
            .saturating_add(before)
            .saturating_add(1)
    }

    /// The completion vector that `context` serves, or for a spare that with which it shares a CPU.
    pub(crate) fn comp_vector_of(&self, context: usize) -> Option<usize> {
        context.checked_sub(1)?.checked_rem(self.comp_vectors)
    }

    /// Enables the RXE with every context empty.
    pub(crate) fn start(&self) -> Result {
        let chip = &self.chip;
        // A QPN holds the number of its context. No QP has one of the other entries.
        let qp_map: [u8; QP_MAP_LEN] = core::array::from_fn(|index| {
            let context = self.contexts.get(index % MAX_RCV_CONTEXTS);
            context.map_or(CTRL_CONTEXT, |context| context.number) as u8
        });
        chip.write_bytes(RcvQpMapTable, &qp_map);
        chip.write(RcvBthQp, RcvBthQp::KDETH_QP.put(KDETH_QP_PREFIX));
        chip.write(RcvVl15, CTRL_CONTEXT as u64);
        chip.write(RcvMulticast, CTRL_CONTEXT as u64);
        chip.write(
            RcvBypass,
            RcvBypass::CONTEXT.put(CTRL_CONTEXT as u8)
                | RcvBypass::HDR_SIZE.put(header16::LEN / DWORD),
        );
        self.contexts.iter().try_for_each(RcvContext::start)?;
        chip.write(
            RcvCtrl,
            RcvCtrl::PORT_ENABLE.mask()
                | RcvCtrl::QP_MAP_ENABLE.mask()
                | RcvCtrl::BYPASS_ENABLE.mask()
                | RcvCtrl::EXTENDED_PSN_ENABLE.mask(),
        );
        Ok(())
    }

    /// Disables the RXE and every context.
    pub(crate) fn stop(&self) {
        self.contexts.iter().for_each(RcvContext::stop);
        self.chip.write_flushed(RcvCtrl, RcvCtrl::ZERO);
    }
}
