// SPDX-License-Identifier: GPL-2.0

//! What an open file has once it has been assigned a context.

use super::{
    context::Context,
    contexts::{Slot, UserContexts},
    receive::{EAGER_BUFFER_LEN, ENTRY_LEN, RCVHDRQ_ENTRIES},
    sdma::{Request, SdmaQueue},
};
use kernel::{alloc::flags::GFP_KERNEL_ACCOUNT, prelude::*, sync::Arc, uaccess::UserSlice};
use kernel_ext::{chrdev::IoVec, pinned::PinnedPages, user_memory::Mapping};
use rhfi_chip::rxe::KDETH_QP_PREFIX;
use rhfi_psm::{
    abi::{self, BaseInfo, Capabilities, CtxtInfo, TidInfo},
    sdma::RING_LEN,
    tid::{self, Tid, TID_LEN},
    Refusal, Region,
};
use rhfi_wire::PortState;

/// A process's part in a context, which is all of it unless that is shared.
pub(super) struct Subcontext {
    pub(super) contexts: Arc<UserContexts>,
    pub(super) slot: usize,
    pub(super) context: Arc<Context>,
    pub(super) number: usize,
    pub(super) queue: Arc<SdmaQueue>,
}

impl Drop for Subcontext {
    fn drop(&mut self) {
        self.queue.drain();
        self.context.tids.lock().free_all(self.number);
        self.context.send.drain();
        self.contexts.release(self);
    }
}

fn user_ptr(address: u64) -> UserPtr {
    UserPtr::from_addr(address as usize)
}

impl Subcontext {
    pub(super) fn slot(&self) -> Result<&Slot> {
        self.contexts.slot(self.slot)
    }

    pub(super) fn ctxt_info(&self, unit: u16) -> Result<CtxtInfo> {
        let share = &self.slot()?.share;
        let flags = Capabilities::SDMA.mask()
            | Capabilities::EXTENDED_PSN.mask()
            | Capabilities::HDRSUPP.mask()
            | Capabilities::MULTI_PKT_EGR.mask()
            | Capabilities::TID_UNMAP.mask()
            | Capabilities::PKEY_CHECK.mask();
        let node = kernel_ext::cpu::numa_node(self.contexts.chip.device().as_ref());
        Ok(CtxtInfo {
            runtime_flags: flags.raw(),
            rcvegr_size: EAGER_BUFFER_LEN.try_into()?,
            // A device knows of no other.
            num_active: (self.contexts.port()?.state == PortState::Active).into(),
            unit,
            ctxt: share.rcv_context.try_into()?,
            subctxt: self.number.try_into()?,
            rcvtids: (share.eager.start..share.expected.end).len().try_into()?,
            credits: share.blocks.len().try_into()?,
            numa_node: node.unwrap_or(0).try_into()?,
            // libpsm2 would bind the process to it, whatever its launcher has chosen.
            rec_cpu: abi::NO_CPU,
            send_ctxt: share.send_context.try_into()?,
            egrtids: share.eager.len().try_into()?,
            rcvhdrq_cnt: RCVHDRQ_ENTRIES.try_into()?,
            rcvhdrq_entsize: ENTRY_LEN.try_into()?,
            sdma_ring_size: RING_LEN.try_into()?,
            pad: 0,
        })
    }

    pub(super) fn base_info(&self) -> Result<BaseInfo> {
        let (own, context) = ((self.slot, self.number), &self.context);
        let at = |region: Region| region.offset(own, 0);
        let if_shared = |region| context.shared.as_ref().map_or(0, |_| at(region));
        Ok(BaseInfo {
            hw_version: self.contexts.chip.revision.raw() as u32,
            sw_version: abi::VERSION,
            jkey: context.job.owner.job_key().get(),
            pad: 0,
            bthqp: KDETH_QP_PREFIX.into(),
            sc_credits_addr: Region::Credits.offset(own, context.send.credit_offset()),
            pio_bufbase_sop: at(Region::PioSop),
            pio_bufbase: at(Region::Pio),
            rcvhdr_bufbase: at(Region::Rcvhdrq),
            rcvegr_bufbase: at(Region::Eager),
            sdma_comp_bufbase: at(Region::Completions),
            user_regbase: at(Region::Registers),
            events_bufbase: Region::Events.offset(own, Context::events_offset(self.number)),
            status_bufbase: at(Region::Status),
            // The process goes by the sequence numbers in the rcvhdrq.
            rcvhdrtail_base: 0,
            subctxt_uregbase: if_shared(Region::SharedState),
            subctxt_rcvegrbuf: if_shared(Region::SharedEager),
            subctxt_rcvhdrbuf: if_shared(Region::SharedRcvhdrqs),
        })
    }

    /// What the process may map at `offset`.
    pub(super) fn mapping(&self, offset: u64) -> Option<Mapping> {
        let Context {
            send,
            receive,
            shared,
            ..
        } = &*self.context;
        Some(match Region::at(offset, (self.slot, self.number))? {
            Region::Pio => send.window.writable(),
            Region::PioSop => send.sop_window.writable(),
            Region::Credits => send.credits.read_only(),
            Region::Rcvhdrq => receive.rcvhdrq.read_only(),
            Region::Eager => receive.eager.read_only(),
            Region::Registers => receive.registers.writable(),
            Region::Events => self.context.events.read_only(),
            Region::Status => self.context.status.read_only(),
            Region::SharedState => shared.as_ref()?.state.writable(),
            Region::SharedRcvhdrqs => shared.as_ref()?.rcvhdrqs.writable(),
            Region::SharedEager => shared.as_ref()?.eager.writable(),
            Region::Completions => self.queue.completions.read_only(),
        })
    }

    /// Gives the buffer of `info` TIDs, or its first part, and passes `reply` what it has done. If
    /// the process cannot be told, that is undone.
    pub(super) fn tid_update(
        &self,
        info: TidInfo,
        reply: impl FnOnce(TidInfo) -> Result,
    ) -> Result {
        let Slot { share, scope, .. } = self.slot()?;
        let len = tid::buffer_len(&info, share.expected.len());
        let len = len.map_err(|refusal| self.contexts.refuse(refusal))?;
        let pages = PinnedPages::for_writing(user_ptr(info.vaddr), len)?;
        let pages = Arc::new(pages, GFP_KERNEL_ACCOUNT)?;
        let list = self.context.tids.lock().add(scope, self.number, &pages)?;

        let done = TidInfo {
            tidcnt: (list.len() / TID_LEN) as u32,
            length: Tid::list(&list).map(Tid::size).sum::<usize>() as u32,
            ..info
        };
        UserSlice::new(user_ptr(info.tidlist), list.len())
            .writer()
            .write_slice(&list)
            .and_then(|()| reply(done))
            .inspect_err(|_| _ = self.context.tids.lock().free(self.number, &list))
    }

    /// Frees the TIDs of `info` up to the first bad one, and passes `reply` how many that were.
    pub(super) fn tid_free(&self, info: TidInfo, reply: impl FnOnce(TidInfo) -> Result) -> Result {
        let len = tid::list_len(&info, self.slot()?.share.expected.len());
        let len = len.map_err(|refusal| self.contexts.refuse(refusal))?;
        let mut list = KVVec::new();
        UserSlice::new(user_ptr(info.tidlist), len).read_all(&mut list, GFP_KERNEL_ACCOUNT)?;
        let tidcnt = self.context.tids.lock().free(self.number, &list) as u32;
        reply(TidInfo { tidcnt, ..info })?;
        match tidcnt == info.tidcnt {
            true => Ok(()),
            false => Err(self.contexts.refuse(Refusal::UnknownTid)),
        }
    }

    /// Queues the SDMA requests in `vectors` up to the first that fails, and returns how many. It
    /// fails itself only if that is the first.
    pub(super) fn writev(&self, mut vectors: &[IoVec]) -> Result<usize> {
        let device = self.contexts.chip.device().as_ref();
        let (policy, port) = (self.context.policy()?, self.contexts.port()?);
        let mut queued = 0usize;
        while !vectors.is_empty() {
            let submitted = Request::read(device, (&policy, &port), vectors)
                .and_then(|(request, rest)| self.queue.submit(request).map(|()| rest));
            vectors = match submitted {
                Ok(rest) => rest,
                Err(error) if queued == 0 => return Err(error),
                Err(_) => break,
            };
            queued = queued.saturating_add(1);
        }
        self.contexts.watch_sdma();
        Ok(queued)
    }
}
