// SPDX-License-Identifier: MIT

//! A receive context's ring of eager buffers, into which payloads are packed.

use super::{Adapter, Host};
use rhfi_chip::rxe::*;

/// How far a context has filled its eager buffers.
#[derive(Clone, Copy, Default)]
pub(super) struct EagerTail {
    /// The buffer being filled.
    pub(super) index: usize,
    /// The bytes used of that buffer.
    pub(super) offset: usize,
}

/// Why a payload has no place in the eager buffers.
pub(super) enum NoPlace {
    /// The next buffer is the one at the head.
    Full,
    /// The next buffer is missing or too small.
    Unfit,
}

/// The size of the buffer in `entry`, or zero if there is none.
pub(super) fn buffer_len(entry: RcvArray) -> usize {
    match RcvArray::BUF_SIZE.get(entry) {
        0 => 0,
        code => ARRAY_PAGE << (code - 1),
    }
}

/// The bytes of an eager buffer that [`Rhf::EGR_OFFSET`] can reach.
fn eager_len(entry: RcvArray) -> usize {
    buffer_len(entry).min((Rhf::EGR_OFFSET.max() as usize + 1) * EAGER_BLOCK)
}

impl<H: Host> Adapter<H> {
    /// Takes `len` bytes of the eager buffer being filled, or else of the next one. Returns their
    /// address, and the fields of the RHF that tell the host of it.
    pub(super) fn allocate_eager(
        &mut self,
        ctxt: usize,
        len: usize,
    ) -> Result<(u64, Rhf), NoPlace> {
        let ring = self.eager_entries(ctxt);
        let entry = |index: usize| self.regs.get(RcvArray(ring.start + index));

        let EagerTail {
            mut index,
            mut offset,
        } = self.engines.receive.contexts[ctxt].eager;
        let one_per_buffer =
            RcvCtxtCtrl::ONE_PACKET_PER_EGR_BUFFER.get(self.regs.get(RcvCtxtCtrl(ctxt)));
        if offset != 0 && (one_per_buffer || offset + len > eager_len(entry(index))) {
            (index, offset) = ((index + 1) % ring.len().max(1), 0);
            if index as u64 == self.regs.get(RcvEgrIndexHead(ctxt)) & MAX_EGR_INDEX {
                return Err(NoPlace::Full);
            }
        }
        let entry = self.read_checked(RcvArray(ring.start + index));
        if ring.is_empty() || offset + len > eager_len(entry) {
            return Err(NoPlace::Unfit);
        }

        self.engines.receive.contexts[ctxt].eager = EagerTail {
            index,
            offset: offset + len.next_multiple_of(EAGER_BLOCK),
        };
        let rhf = Rhf::USE_EGR_BFR.mask()
            | Rhf::EGR_INDEX.put(index)
            | Rhf::EGR_OFFSET.put(offset / EAGER_BLOCK);
        Ok((
            RcvArray::ADDR.get(entry) * ARRAY_PAGE as u64 + offset as u64,
            rhf,
        ))
    }
}
