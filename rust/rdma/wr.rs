// SPDX-License-Identifier: GPL-2.0

//! Requests to send, as clients post them.

use crate::{ah::AhObject, bindings};
use kernel::prelude::*;
use rhfi_verbs::{Access, Atomic, Destination, Key, Operation, Remote, Request, Service, Tag};
use rhfi_wire::{QKey, Qpn};

/// The most elements of a scatter/gather list.
pub const MAX_SGE: u32 = 30;

/// The scatter/gather list of a request, unless it is longer than `max`.
///
/// # Safety
///
/// `start` and `count` must be those of a request that is being posted during `'a`.
pub(crate) unsafe fn list<'a>(
    start: *const bindings::ib_sge,
    count: c_int,
    max: u32,
) -> Result<&'a [bindings::ib_sge]> {
    match u32::try_from(count)
        .ok()
        .filter(|&count| count <= max)
        .ok_or(EINVAL)?
    {
        0 => Ok(&[]),
        // SAFETY: By this function's requirements.
        count => Ok(unsafe { core::slice::from_raw_parts(start, count as usize) }),
    }
}

/// A request without its list.
#[derive(Clone, Copy)]
pub(crate) struct Posted {
    pub(crate) id: u64,
    pub(crate) signalled: bool,
    pub(crate) request: Request,
    /// The region that it registers or invalidates, and the rights to register that with.
    pub(crate) region: (Remote, Access),
}

impl Posted {
    /// A request that is only there to be flushed.
    pub(crate) const fn empty(id: u64) -> Self {
        Self {
            id,
            signalled: true,
            request: Request {
                operation: Operation::Send(Tag::None),
                len: 0,
                solicited: false,
                fenced: false,
            },
            region: (
                Remote {
                    address: 0,
                    key: Key(0),
                },
                Access::NONE,
            ),
        }
    }

    /// Reads a request and its list.
    ///
    /// # Safety
    ///
    /// During `'a`, `raw` must be being posted to a queue pair of `service` in the domain `pd`.
    pub(crate) unsafe fn new<'a>(
        raw: *const bindings::ib_send_wr,
        service: Service,
        pd: *mut bindings::ib_pd,
        max_sge: u32,
    ) -> Result<(Self, &'a [bindings::ib_sge])> {
        // SAFETY: By this function's requirements. Both unions are of integers.
        let (wr, id, word) = unsafe {
            (
                &*raw,
                (*raw).__bindgen_anon_1.wr_id,
                (*raw).ex.invalidate_rkey,
            )
        };
        let with_immediate = [
            bindings::IB_WR_SEND_WITH_IMM,
            bindings::IB_WR_RDMA_WRITE_WITH_IMM,
        ];
        let immediate = with_immediate
            .contains(&wr.opcode)
            .then_some(u32::from_be(word));
        let remote = |address, key| Remote {
            address,
            key: Key(key),
        };
        let mut posted = Self::empty(id);

        let operation = match wr.opcode {
            bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM if !service.is_connected() => {
                // SAFETY: A send on a datagram queue pair is the first field of an `ib_ud_wr`.
                Operation::Datagram(unsafe { destination(&*raw.cast(), pd) }?, immediate)
            }
            _ if !service.is_connected() => return Err(EINVAL),
            bindings::IB_WR_SEND | bindings::IB_WR_SEND_WITH_IMM => {
                Operation::Send(immediate.map_or(Tag::None, Tag::Immediate))
            }
            bindings::IB_WR_SEND_WITH_INV => Operation::Send(Tag::Invalidate(Key(word))),
            bindings::IB_WR_RDMA_WRITE
            | bindings::IB_WR_RDMA_WRITE_WITH_IMM
            | bindings::IB_WR_RDMA_READ => {
                // SAFETY: The opcode says what the request is the first field of.
                let rdma = unsafe { &*raw.cast::<bindings::ib_rdma_wr>() };
                match remote(rdma.remote_addr, rdma.rkey) {
                    place if wr.opcode == bindings::IB_WR_RDMA_READ => Operation::Read(place),
                    place => Operation::Write(place, immediate),
                }
            }
            bindings::IB_WR_ATOMIC_CMP_AND_SWP | bindings::IB_WR_ATOMIC_FETCH_AND_ADD => {
                // SAFETY: As above.
                let atomic = unsafe { &*raw.cast::<bindings::ib_atomic_wr>() };
                let operation = match wr.opcode {
                    bindings::IB_WR_ATOMIC_FETCH_AND_ADD => Atomic::Add(atomic.compare_add),
                    _ => Atomic::Swap {
                        expected: atomic.compare_add,
                        new: atomic.swap,
                    },
                };
                Operation::Atomic(remote(atomic.remote_addr, atomic.rkey), operation)
            }
            bindings::IB_WR_REG_MR => {
                // SAFETY: As above, and the poster keeps its region alive.
                let (key, access, start, own_key) = unsafe {
                    let wr = &*raw.cast::<bindings::ib_reg_wr>();
                    (wr.key, wr.access, (*wr.mr).iova, (*wr.mr).lkey)
                };
                if Key(key).index() != Key(own_key).index() {
                    return Err(EINVAL);
                }
                posted.region = (remote(start, key), Access::from_raw(access as u32));
                Operation::Register
            }
            bindings::IB_WR_LOCAL_INV => {
                posted.region.0.key = Key(word);
                Operation::Invalidate
            }
            _ => return Err(EINVAL),
        };
        let sges = match operation {
            _ if !operation.suits(service) => return Err(EINVAL),
            Operation::Register | Operation::Invalidate => &[],
            // SAFETY: By this function's requirements.
            _ => unsafe { list(wr.sg_list, wr.num_sge, max_sge) }?,
        };

        let flag = |flag: c_int| wr.send_flags & flag != 0;
        posted.signalled = flag(bindings::IB_SEND_SIGNALED);
        posted.request = Request {
            operation,
            len: sges
                .iter()
                .map(|sge| sge.length)
                .fold(0, u32::saturating_add),
            solicited: flag(bindings::IB_SEND_SOLICITED),
            fenced: flag(bindings::IB_SEND_FENCE),
        };
        Ok((posted, sges))
    }

    /// The opcode of its completion.
    pub(crate) fn completion_opcode(&self) -> bindings::ib_wc_opcode {
        match self.request.operation {
            Operation::Datagram(..) | Operation::Send(_) => bindings::IB_WC_SEND,
            Operation::Write(..) => bindings::IB_WC_RDMA_WRITE,
            Operation::Read(_) => bindings::IB_WC_RDMA_READ,
            Operation::Atomic(_, Atomic::Add(_)) => bindings::IB_WC_FETCH_ADD,
            Operation::Atomic(_, Atomic::Swap { .. }) => bindings::IB_WC_COMP_SWAP,
            Operation::Register => bindings::IB_WC_REG_MR,
            Operation::Invalidate => bindings::IB_WC_LOCAL_INV,
        }
    }
}

/// # Safety
///
/// `wr` must be being posted.
unsafe fn destination(wr: &bindings::ib_ud_wr, pd: *mut bindings::ib_pd) -> Result<Destination> {
    // SAFETY: The poster keeps its handle alive.
    if wr.ah.is_null() || unsafe { (*wr.ah).pd } != pd {
        return Err(EINVAL);
    }
    Ok(Destination {
        // SAFETY: The handle is in a domain of this device, so it was made here.
        address: *unsafe { AhObject::get(wr.ah) },
        qp: Qpn::new(wr.remote_qpn),
        qkey: QKey::new(wr.remote_qkey),
        pkey_index: wr.pkey_index,
    })
}
