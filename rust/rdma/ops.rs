// SPDX-License-Identifier: GPL-2.0

//! The verbs of a device: which part of this crate, or of its driver, answers each.

use crate::{cq::Cq, device::Device, quota::Owner, srq::Srq, Driver, Mad, MadOutcome, Qp};
use ib::{
    CqInit, Failure, ModifyQp, NewMr, NodeDesc, QpInit, RecvWrs, ScatterList, SendWrs, SrqInit,
    Udata, Umem, VerbResult, WcArray,
};
use kernel::{
    prelude::*,
    sync::{atomic::Relaxed, Arc},
};
use rhfi_verbs::{Access, AhAttr, CqNotify, MrEntry, MrKey, Pd, QpStatus, SrqAttr};
use rhfi_wire::{Gid, Lid, OpaMtu, Qpn};

#[vtable]
impl<D: Driver> ib::Operations for Device<D> {
    type OwnerModule = D::Module;
    type Pd = Pd;
    type Mr = (MrKey, Owner);
    type Cq = Arc<Cq<D>>;
    type Qp = Arc<Qp<D>>;
    type Srq = Arc<Srq<D>>;

    const DRIVER_ID: u32 = D::ID;
    const UVERBS_ABI_VER: u32 = D::ABI_VERSION;
    const UVERBS_DATA_PATH: bool = true;
    // The CPU reads and writes the memory of MRs, by the addresses that clients pass.
    const VIRT_DMA: bool = true;
    const OMNI_PATH: bool = D::OMNI_PATH;
    const OPA_MTU: Option<OpaMtu> = D::OPA_MTU;
    const HW_COUNTERS: &'static [&'static CStr] = D::COUNTERS;
    const DEVICE_HW_COUNTERS: &'static [&'static CStr] = D::DEVICE_COUNTERS;
    const DEVICE_ATTRS: &'static [&'static CStr] = D::DEVICE_ATTRS;
    const PORT_TABLES: &'static [ib::PortTable] = D::PORT_TABLES;

    fn query_device(&self) -> ib::DeviceAttr {
        self.attr.for_ib()
    }

    fn modify_device(&self, node_desc: &NodeDesc) {
        self.driver.set_node_description(&node_desc.0);
    }

    fn query_port(&self) -> ib::PortAttr {
        self.driver.port_attr().for_ib()
    }

    fn modify_port(&self, set: u32, clear: u32) {
        self.driver.modify_capabilities(set, clear);
    }

    fn query_pkey(&self, index: u16) -> Option<u16> {
        self.driver.pkey(index)
    }

    fn query_gid(&self, index: usize) -> Option<Gid> {
        self.driver.gid(index)
    }

    fn get_hw_stats(&self, values: &mut [u64]) {
        self.driver.read_counters(values);
    }

    fn get_device_hw_stat(&self, index: usize) -> Option<u64> {
        self.driver.read_device_counter(index)
    }

    fn show_device_attr(&self, index: usize, out: &mut dyn core::fmt::Write) -> Result {
        self.driver.show_device_attr(index, out)
    }

    fn query_port_table(&self, table: usize, index: u8) -> Option<u64> {
        self.driver.query_port_table(table, index)
    }

    fn process_mad(&self, mad: Mad<'_>) -> MadOutcome {
        self.driver.process_mad(mad)
    }

    fn alloc_pd(&self, for_user: bool) -> VerbResult<Pd> {
        let id = self.pds.take(Owner::new(for_user), || {
            Ok(self.next_pd_id.fetch_add(1, Relaxed))
        })?;
        Ok(if for_user {
            Pd::user(id)
        } else {
            Pd::kernel(id)
        })
    }

    fn dealloc_pd(&self, pd: Pd) {
        self.pds.give_back(Owner::of(&pd));
    }

    fn create_ah(&self, pd: &Pd, attr: &AhAttr) -> VerbResult {
        // A kernel client's AH may be for QP0, which sends on VL15 whatever the SL.
        if !pd.is_kernel() {
            self.check_sl(attr)?;
        }
        self.ahs.take(Owner::of(pd), || Ok(()))
    }

    fn destroy_ah(&self, pd: &Pd) {
        self.ahs.give_back(Owner::of(pd));
    }

    fn get_dma_mr(&self, pd: &Pd, access: Access) -> VerbResult<NewMr<Self::Mr>> {
        self.mrs.insert(Owner::of(pd), MrEntry::dma(*pd, access))
    }

    fn reg_user_mr(
        &self,
        pd: &Pd,
        umem: &Umem,
        iova: u64,
        access: Access,
    ) -> VerbResult<NewMr<Self::Mr>> {
        let (len, first_offset, pages) = (umem.length(), umem.first_offset(), umem.page_list()?);
        self.mrs.insert(
            Owner::of(pd),
            MrEntry::user(*pd, access, iova, len, first_offset, pages),
        )
    }

    fn alloc_mr(&self, pd: &Pd, max_num_sg: u32) -> VerbResult<NewMr<Self::Mr>> {
        let pages = KVVec::with_capacity(max_num_sg as usize, GFP_KERNEL)?;
        self.mrs
            .insert(Owner::of(pd), MrEntry::fast_reg(*pd, pages))
    }

    fn map_mr_sg(&self, (key, _): &Self::Mr, list: &mut ScatterList<'_>) -> VerbResult {
        self.mrs.map(*key, list)
    }

    fn dereg_mr(&self, (key, owner): Self::Mr) {
        self.mrs.remove(key, owner);
        self.driver.fence();
    }

    fn create_cq(&self, init: CqInit, udata: Option<&mut Udata<'_>>) -> VerbResult<Self::Cq> {
        self.cqs.take(Owner::new(udata.is_some()), || {
            Cq::new(&*self.driver, init, udata)
        })
    }

    fn resize_user_cq(&self, cq: &Self::Cq, cqe: u32, udata: &mut Udata<'_>) -> VerbResult {
        cq.resize(cqe, udata)
    }

    fn modify_cq(&self, cq: &Self::Cq, count: u16, period: u16) {
        self.driver.moderate_cq(&cq.data, count, period);
    }

    fn poll_cq(cq: &Self::Cq, wcs: &mut WcArray<'_>) -> VerbResult {
        cq.poll(wcs)
    }

    fn req_notify_cq(cq: &Self::Cq, notify: CqNotify) -> bool {
        cq.arm(notify)
    }

    fn destroy_cq(&self, cq: Self::Cq) {
        cq.destroy();
        self.driver.destroy_cq(&cq.data);
        self.cqs.give_back(cq.owner);
    }

    fn create_qp(
        self: &Arc<Self>,
        init: &mut QpInit<'_, Self>,
        udata: Option<&mut Udata<'_>>,
    ) -> VerbResult<(Qpn, Self::Qp)> {
        let qp = self
            .qps
            .take(Owner::of(init.pd), || Qp::create(self, init, udata))?;
        Ok((qp.number(), qp))
    }

    fn modify_qp(&self, qp: &Self::Qp, request: ModifyQp<'_>) -> VerbResult {
        qp.modify(request)
    }

    fn query_qp(&self, qp: &Self::Qp) -> VerbResult<QpStatus> {
        qp.query()
    }

    fn query_opa_path_mtu(&self, qp: &Self::Qp) -> Option<OpaMtu> {
        qp.with(|_, data| D::opa_path_mtu(data))?
    }

    fn post_send(qp: &Self::Qp, wrs: SendWrs<'_>) -> VerbResult {
        qp.post_send(wrs)
    }

    fn post_recv(qp: &Self::Qp, wrs: RecvWrs<'_>) -> VerbResult {
        qp.post_recv(wrs)
    }

    fn attach_mcast(&self, qp: &Self::Qp, mgid: Gid, mlid: Lid) -> VerbResult {
        let (driver, qpn) = (&self.driver, qp.number());
        driver
            .attach(qpn, mgid, mlid)
            .map_err(|error| match error == ENOSPC {
                true => Failure::from(self.attachments.full()),
                false => error.into(),
            })?;
        match qp.owner() {
            Owner::Kernel => Ok(()),
            Owner::Process => self
                .attachments
                .take(Owner::Process, || Ok(()))
                .inspect_err(|_| {
                    let _ = driver.detach(qpn, mgid, mlid);
                }),
        }
    }

    fn detach_mcast(&self, qp: &Self::Qp, mgid: Gid, mlid: Lid) -> VerbResult {
        self.driver
            .detach(qp.number(), mgid, mlid)
            .map_err(|error| match error == EINVAL {
                true => Failure::new(error, "the QP is not attached to the group"),
                false => error.into(),
            })?;
        if qp.owner() == Owner::Process {
            self.attachments.give_back(Owner::Process);
        }
        Ok(())
    }

    fn destroy_qp(&self, qp: Self::Qp) {
        qp.destroy();
        self.qps.give_back(qp.owner());
    }

    fn create_srq(
        &self,
        init: SrqInit<'_, Self>,
        udata: Option<&mut Udata<'_>>,
    ) -> VerbResult<Self::Srq> {
        init.attr.check_size(self.attr.max_srq_wr)?;
        self.srqs.take(Owner::of(init.pd), || {
            Srq::new(&self.driver, *init.pd, init.attr, init.notifier, udata)
        })
    }

    fn modify_srq(
        &self,
        srq: &Self::Srq,
        max_wr: Option<u32>,
        srq_limit: Option<u32>,
        udata: Option<&mut Udata<'_>>,
    ) -> VerbResult {
        if let Some(max_wr) = max_wr {
            let resized = SrqAttr {
                max_wr,
                ..srq.query()
            };
            resized.check_size(self.attr.max_srq_wr)?;
        }
        srq.modify(max_wr, srq_limit, udata)
    }

    fn query_srq(&self, srq: &Self::Srq) -> SrqAttr {
        srq.query()
    }

    fn post_srq_recv(srq: &Self::Srq, wrs: RecvWrs<'_>) -> VerbResult {
        srq.post(wrs)
    }

    fn destroy_srq(&self, srq: Self::Srq) {
        srq.free_ring();
        self.srqs.give_back(Owner::of(&srq.pd));
    }
}
