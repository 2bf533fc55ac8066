// SPDX-License-Identifier: GPL-2.0

//! Management datagrams on their way to the port's own agents.

use crate::{bindings, object::device, Driver};
use core::slice;
use kernel::prelude::*;
use rhfi_wire::{Gid, Lid};

pub(crate) const IB_LEN: usize = bindings::IB_MGMT_MAD_SIZE as usize;
pub(crate) const OPA_LEN: usize = bindings::OPA_MGMT_MAD_SIZE as usize;

/// Where a management datagram came from.
#[derive(Clone, Copy)]
pub struct MadSource {
    /// The sending port. For a directed route of no hops, the start of the route.
    pub slid: Lid,
    /// The partition that it arrived in.
    pub pkey_index: u16,
}

/// A management datagram, and the room for its answer.
pub struct Mad<'a> {
    /// `None` for a query that the kernel makes itself.
    pub source: Option<MadSource>,
    /// Whether the kernel asks that the management key not be checked.
    pub trusted: bool,
    /// The whole buffer of its kind, which an Omni-Path MAD may not fill.
    pub request: &'a [u8],
    /// As long as the request.
    pub reply: &'a mut [u8],
}

/// What an agent made of a management datagram.
pub enum MadOutcome {
    /// It has written an answer.
    Reply {
        /// The answer's length.
        len: usize,
        /// The partition to answer in.
        pkey_index: u16,
    },
    /// The datagram is dropped.
    Drop,
    /// The datagram is for another client.
    Pass,
}

/// # Safety
///
/// Must be called by ib_core as the `process_mad` of a device of `D`.
pub(crate) unsafe extern "C" fn process<D: Driver>(
    raw: *mut bindings::ib_device,
    flags: c_int,
    _port: u32,
    wc: *const bindings::ib_wc,
    grh: *const bindings::ib_grh,
    request: *const bindings::ib_mad,
    reply: *mut bindings::ib_mad,
    reply_len: *mut usize,
    reply_pkey_index: *mut u16,
) -> c_int {
    // SAFETY: By this function's requirements.
    let (device, wc, reply_len, reply_pkey_index) = unsafe {
        (
            device::<D>(raw),
            wc.as_ref(),
            &mut *reply_len,
            &mut *reply_pkey_index,
        )
    };
    // SAFETY: A MAD has a header.
    let version = unsafe { (*request).mad_hdr.base_version };
    let omni_path = u32::from(version) == bindings::OPA_MGMT_BASE_VERSION;
    let len = if D::OMNI_PATH && omni_path && *reply_len >= OPA_LEN {
        OPA_LEN
    } else {
        IB_LEN
    };
    // SAFETY: These are two buffers of at least `IB_LEN`. On an Omni-Path port, ib_core gives a MAD
    // with Omni-Path's base version `OPA_LEN`, and the reply has the room that `reply_len` says.
    let (request, reply) = unsafe {
        (
            slice::from_raw_parts(request.cast(), len),
            slice::from_raw_parts_mut(reply.cast(), len),
        )
    };

    let routed = wc.is_some_and(|wc| wc.wc_flags as u32 & bindings::IB_WC_GRH != 0);
    // SAFETY: The header is there if the completion says so, and a GID is bytes in every view.
    let named = unsafe {
        grh.as_ref()
            .filter(|_| routed)
            .and_then(|grh| Gid::from_bytes(grh.sgid.raw).lid())
    };
    let source = wc.map(|wc| MadSource {
        slid: named.unwrap_or(Lid::from_9b(wc.slid as u16)),
        pkey_index: wc.pkey_index,
    });
    let trusted = flags as u32 & bindings::IB_MAD_IGNORE_MKEY != 0;
    // On an Omni-Path port, ib_core replaces the partition of every MAD with this.
    *reply_pkey_index = source.map_or(0, |source| source.pkey_index);
    (match device.driver.process_mad(Mad {
        source,
        trusted,
        request,
        reply,
    }) {
        MadOutcome::Reply {
            len: written,
            pkey_index,
        } => {
            (*reply_len, *reply_pkey_index) = (
                written.clamp(size_of::<bindings::ib_mad_hdr>(), len),
                pkey_index,
            );
            bindings::IB_MAD_RESULT_SUCCESS | bindings::IB_MAD_RESULT_REPLY
        }
        MadOutcome::Drop => bindings::IB_MAD_RESULT_SUCCESS | bindings::IB_MAD_RESULT_CONSUMED,
        MadOutcome::Pass => {
            // ib_core takes this for the length of a local MAD that it passes on.
            *reply_len = wc.map_or(len, |wc| {
                (wc.byte_len as usize)
                    .saturating_sub(size_of::<bindings::ib_grh>())
                    .clamp(size_of::<bindings::ib_mad_hdr>(), len)
            });
            bindings::IB_MAD_RESULT_SUCCESS
        }
    }) as c_int
}
