// SPDX-License-Identifier: GPL-2.0

//! Work requests, and the memory that they lend to the device.

use crate::{ah::AhObject, bindings, AddressVector};
use core::ops::Range;
use kernel::prelude::*;

/// The most pieces of memory in one request.
pub const MAX_SGE: usize = 8;

/// The room for a global route header at the start of every datagram's receive buffer.
pub const GRH_LEN: usize = size_of::<bindings::ib_grh>();

/// The key of kernel memory.
pub(crate) const LOCAL_DMA_LKEY: u32 = 0;

/// The scatter/gather list of an outstanding request.
///
/// # Invariants
///
/// Each piece is kernel memory that the request's poster has lent to the device. The list is
/// dropped no later than the request's completion can be polled.
pub(crate) struct Memory {
    /// Addresses and lengths.
    pieces: [(usize, usize); MAX_SGE],
    len: usize,
    /// A list with a wrong key has no pieces.
    pub(crate) keys_valid: bool,
}

impl Memory {
    /// # Safety
    ///
    /// `list` and `count` must be those of a request that is being posted, and the caller must
    /// keep the type's invariant.
    unsafe fn new(list: *const bindings::ib_sge, count: c_int, max: u32) -> Result<Self> {
        let count = u32::try_from(count)
            .ok()
            .filter(|&count| count <= max)
            .ok_or(EINVAL)?;
        let mut memory = Self {
            pieces: [(0, 0); MAX_SGE],
            len: 0,
            keys_valid: true,
        };
        for (piece, index) in memory.pieces.iter_mut().zip(0..count as usize) {
            // SAFETY: The list has `count` entries.
            let entry = unsafe { &*list.add(index) };
            if entry.length == 0 {
                continue;
            }
            if entry.lkey != LOCAL_DMA_LKEY {
                return Ok(Self {
                    pieces: [(0, 0); MAX_SGE],
                    len: 0,
                    keys_valid: false,
                });
            }
            // The device has no DMA device, so its DMA addresses are kernel addresses.
            *piece = (entry.addr as usize, entry.length as usize);
            memory.len = memory.len.saturating_add(entry.length as usize);
        }
        Ok(memory)
    }

    /// The addresses of the parts of `range`, each with its place relative to the range's start.
    fn parts(&self, range: Range<usize>) -> impl Iterator<Item = (*mut u8, Range<usize>)> + '_ {
        let mut next = 0usize;
        self.pieces.iter().filter_map(move |&(address, len)| {
            let first = next;
            next = first.saturating_add(len);
            let (start, end) = (first.max(range.start), next.min(range.end));
            let address = address.wrapping_add(start.checked_sub(first)?) as *mut u8;
            (start < end).then_some((
                address,
                start.checked_sub(range.start)?..end.checked_sub(range.start)?,
            ))
        })
    }
}

/// A request to send a datagram.
pub struct SendRequest {
    /// The receiving port.
    pub address: AddressVector,
    /// The receiving queue pair.
    pub remote_qpn: u32,
    /// Its key.
    pub remote_qkey: u32,
    /// The partition, for QP0 and QP1.
    pub pkey_index: u16,
    /// Whether to ask the receiver for a completion event.
    pub solicited: bool,
    /// Immediate data.
    pub immediate: Option<u32>,
    pub(crate) id: u64,
    pub(crate) signalled: bool,
    pub(crate) memory: Memory,
}

impl SendRequest {
    /// # Safety
    ///
    /// `raw` must be being posted to a datagram queue pair. The result must be dropped no later
    /// than its completion can be polled.
    pub(crate) unsafe fn new(raw: *const bindings::ib_send_wr, max_sge: u32) -> Result<Self> {
        // SAFETY: By this function's requirements.
        let wr = unsafe { &*raw };
        let immediate = match wr.opcode {
            bindings::IB_WR_SEND => None,
            // SAFETY: The opcode says which member is in use.
            bindings::IB_WR_SEND_WITH_IMM => Some(u32::from_be(unsafe { wr.ex.imm_data })),
            _ => return Err(EINVAL),
        };
        let flag = |flag: c_int| wr.send_flags & flag != 0;
        // SAFETY: A send on a datagram queue pair is the first field of an `ib_ud_wr`.
        let ud = unsafe { &*raw.cast::<bindings::ib_ud_wr>() };
        if ud.ah.is_null() || flag(bindings::IB_SEND_INLINE) {
            return Err(EINVAL);
        }
        Ok(Self {
            // SAFETY: The poster keeps its handle alive, and that is of this device.
            address: *unsafe { AhObject::get(ud.ah) },
            remote_qpn: ud.remote_qpn,
            remote_qkey: ud.remote_qkey,
            pkey_index: ud.pkey_index,
            solicited: flag(bindings::IB_SEND_SOLICITED),
            immediate,
            // SAFETY: The identifier is 64 bits in either view.
            id: unsafe { wr.__bindgen_anon_1.wr_id },
            signalled: flag(bindings::IB_SEND_SIGNALED),
            // SAFETY: By this function's requirements.
            memory: unsafe { Memory::new(wr.sg_list, wr.num_sge, max_sge) }?,
        })
    }

    /// The bytes of payload.
    pub fn payload_len(&self) -> usize {
        self.memory.len
    }

    /// Copies the payload, or as much of it as fits, to `out`.
    pub fn read(&self, out: &mut [u8]) {
        for (address, place) in self.memory.parts(0..out.len()) {
            if let Some(out) = out.get_mut(place) {
                // SAFETY: By the invariant of `Memory`, this many bytes at `address` are lent.
                unsafe {
                    out.as_mut_ptr()
                        .copy_from_nonoverlapping(address, out.len())
                };
            }
        }
    }
}

/// The memory of a request to receive.
pub struct RecvBuffer {
    pub(crate) id: u64,
    pub(crate) memory: Memory,
}

impl RecvBuffer {
    /// # Safety
    ///
    /// `wr` must be being posted. The result must be dropped no later than its completion can be
    /// polled.
    pub(crate) unsafe fn new(wr: &bindings::ib_recv_wr, max_sge: u32) -> Result<Self> {
        // SAFETY: By this function's requirements. The identifier is 64 bits in either view.
        let (id, memory) = unsafe {
            (
                wr.__bindgen_anon_1.wr_id,
                Memory::new(wr.sg_list, wr.num_sge, max_sge)?,
            )
        };
        memory
            .keys_valid
            .then_some(Self { id, memory })
            .ok_or(EINVAL)
    }

    /// The bytes that it has room for.
    pub fn capacity(&self) -> usize {
        self.memory.len
    }

    /// Has `fill` write each part of `range` that the buffer has, given its offset in the range.
    pub fn write(&mut self, range: Range<usize>, mut fill: impl FnMut(usize, &mut [u8])) {
        for (address, place) in self.memory.parts(range) {
            // SAFETY: By the invariant of `Memory`, these bytes are lent to the device, and the
            // poster may not touch them until the request completes.
            fill(place.start, unsafe {
                core::slice::from_raw_parts_mut(address, place.len())
            });
        }
    }
}
