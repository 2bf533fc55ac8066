// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

mod ops;

pub(crate) use ops::fill_ops;

use crate::{bindings, mapped::MappedRing, object::Object, ring::Ring, Driver};
use core::mem;
use kernel::{
    impl_has_work,
    prelude::*,
    sync::{Arc, SpinLockIrq},
    workqueue::{self, Work, WorkItem},
};
use rhfi_wire::Qpn;

/// Which completion raises the next event.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Armed {
    #[default]
    No,
    Solicited,
    Any,
}

/// The words of a completion that a process reads.
const USER_WORDS: usize = size_of::<bindings::ib_uverbs_wc>() / size_of::<u64>();

enum Entries {
    Kernel(Ring<bindings::ib_wc>),
    User(MappedRing),
}

impl Default for Entries {
    fn default() -> Self {
        Self::Kernel(Ring::default())
    }
}

fn for_user(wc: &bindings::ib_wc, qp: Qpn) -> [u64; USER_WORDS] {
    // SAFETY: Both unions are of integers, and the result has no padding.
    unsafe {
        mem::transmute(bindings::ib_uverbs_wc {
            wr_id: wc.__bindgen_anon_1.wr_id,
            status: wc.status,
            opcode: wc.opcode,
            vendor_err: 0,
            byte_len: wc.byte_len,
            ex: bindings::ib_uverbs_wc__bindgen_ty_1 {
                imm_data: wc.ex.imm_data,
            },
            qp_num: qp.get(),
            src_qp: wc.src_qp,
            wc_flags: wc.wc_flags as u32,
            pkey_index: wc.pkey_index,
            slid: wc.slid as u16,
            sl: wc.sl,
            dlid_path_bits: wc.dlid_path_bits,
            port_num: wc.port_num as u8,
            reserved: 0,
        })
    }
}

#[derive(Default)]
struct State {
    entries: Entries,
    armed: Armed,
    overrun: bool,
    /// What the owner has yet to be told of.
    event_due: bool,
    error_due: bool,
}

/// # Invariants
///
/// `raw` is valid until `notifier` has been disabled.
#[pin_data]
pub(crate) struct Cq<D: Driver> {
    raw: *mut bindings::ib_cq,
    pub(crate) data: D::Cq,
    #[pin]
    state: SpinLockIrq<State>,
    /// The owner's handlers run from here: one at a time, and under none of the device's locks.
    #[pin]
    notifier: Work<Self>,
}

// SAFETY: ib_core's objects, which the raw pointers lead to, belong to no thread.
unsafe impl<D: Driver> Send for Cq<D> {}
// SAFETY: The state is locked, and only the notifier uses `raw`.
unsafe impl<D: Driver> Sync for Cq<D> {}

pub(crate) type CqObject<D> = Object<bindings::ib_cq, Arc<Cq<D>>>;

impl_has_work! {
    impl{D: Driver} HasWork<Self> for Cq<D> { self.notifier }
}

impl<D: Driver> WorkItem for Cq<D> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        let (event_due, error_due) = {
            let mut state = this.state.lock();
            (
                mem::take(&mut state.event_due),
                mem::take(&mut state.error_due),
            )
        };
        let raw = this.raw;
        // SAFETY: The notifier is running, so by the type's invariant `raw` is valid. Its owner
        // set the handlers for these arguments before it could cause a completion.
        unsafe {
            if let Some(handler) = (*raw).comp_handler.filter(|_| event_due) {
                handler(raw, (*raw).cq_context);
            }
            if let Some(handler) = (*raw).event_handler.filter(|_| error_due) {
                let mut event = bindings::ib_event {
                    device: (*raw).device,
                    element: bindings::ib_event__bindgen_ty_1 { cq: raw },
                    event: bindings::IB_EVENT_CQ_ERR,
                };
                handler(&mut event, (*raw).cq_context);
            }
        }
    }
}

impl<D: Driver> Cq<D> {
    /// Adds a completion. One that finds the queue full is lost, as are all after it.
    pub(crate) fn push(self: &Arc<Self>, wc: bindings::ib_wc, qp: Qpn, solicited: bool) {
        let urgent = solicited || wc.status != bindings::IB_WC_SUCCESS;
        let mut state = self.state.lock();
        if state.overrun {
            return;
        }
        let pushed = match &mut state.entries {
            Entries::Kernel(ring) => ring.push(wc),
            Entries::User(ring) => ring.push(for_user(&wc, qp)),
        };
        if pushed.is_err() {
            (state.overrun, state.error_due) = (true, true);
        } else if state.armed == Armed::Any || (state.armed == Armed::Solicited && urgent) {
            (state.armed, state.event_due) = (Armed::No, true);
        } else {
            return;
        }
        drop(state);
        // If the notifier is queued already, it will see the flags.
        let _ = workqueue::system_bh().enqueue(self.clone());
    }

    /// Removes the completions that point to `qp`. Those of a process do not.
    pub(crate) fn purge(&self, qp: *mut bindings::ib_qp) {
        if let Entries::Kernel(ring) = &mut self.state.lock().entries {
            ring.retain(|wc| wc.qp != qp);
        }
    }
}
