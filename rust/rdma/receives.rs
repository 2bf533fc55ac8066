// SPDX-License-Identifier: GPL-2.0

//! Receive queues. A kernel client's has the layout of the ones that processes map.

use crate::{bindings, mapped::MappedRing, user::User, wr};
use kernel::prelude::*;
use rhfi_verbs::{pack_receive, unpack_receive, Key, Sge};

/// The words before an entry's list, and of each element of that.
const HEAD_WORDS: usize = size_of::<bindings::rvt_rwqe>() / size_of::<u64>();
const SGE_WORDS: usize = size_of::<bindings::rvt_wqe_sge>() / size_of::<u64>();
static_assert!(HEAD_WORDS == 2 && SGE_WORDS == 2 && cfg!(target_endian = "little"));

pub(crate) struct Receives {
    pub(crate) ring: MappedRing,
    pub(crate) max_sge: u32,
}

impl Receives {
    /// # Safety
    ///
    /// As for [`MappedRing::new`].
    pub(crate) unsafe fn new(max_wr: u32, max_sge: u32, user: Option<User<'_>>) -> Result<Self> {
        let stride = (max_sge as usize)
            .saturating_mul(SGE_WORDS)
            .saturating_add(HEAD_WORDS);
        Ok(Self {
            // SAFETY: By this function's requirements.
            ring: unsafe { MappedRing::new(max_wr, stride, user) }?,
            max_sge,
        })
    }

    /// Adds the requests from `next` on. After a failure, `bad` is the first that was not added.
    ///
    /// # Safety
    ///
    /// The arguments must be those of an operation that posts receives to this queue.
    pub(crate) unsafe fn post(
        &mut self,
        mut next: *const bindings::ib_recv_wr,
        bad: *mut *const bindings::ib_recv_wr,
    ) -> Result {
        // SAFETY: By this function's requirements.
        while let Some(wr) = unsafe { next.as_ref().inspect(|_| bad.write(next)) } {
            // SAFETY: As above. The identifier is 64 bits in either view.
            let (id, list) = unsafe {
                (
                    wr.__bindgen_anon_1.wr_id,
                    wr::list(wr.sg_list, wr.num_sge, self.max_sge)?,
                )
            };
            let sges = list.iter().map(|sge| Sge {
                address: sge.addr,
                len: sge.length,
                key: Key(sge.lkey),
            });
            self.ring.push(pack_receive(id, sges))?;
            next = wr.next;
        }
        Ok(())
    }

    /// Removes the oldest request, copies its list to `list`, and returns its identifier.
    pub(crate) fn take(&mut self, list: &mut KVec<Sge>) -> Option<u64> {
        self.ring.pop(|entry| {
            let (id, sges) = unpack_receive(entry.read());
            list.clear();
            for sge in sges {
                // The list has room for all that an entry holds.
                let _ = list.push_within_capacity(sge);
            }
            id
        })
    }
}
