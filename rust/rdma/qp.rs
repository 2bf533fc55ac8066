// SPDX-License-Identifier: GPL-2.0

//! Queue pairs: their creation, the verbs on them, and their timer.

mod info;
mod queues;

pub use info::QueueInfo;
pub use queues::Queues;

use crate::{
    cq::{Cq, QpLink},
    device::Device,
    quota::Owner,
    ring::{in_batches, RecvQueue},
    srq::Srq,
    Driver,
};
use core::time::Duration;
use ib::{Failure, ModifyQp, QpId, QpInit, QpNotifier, RecvWrs, SendWrs, Udata, VerbResult};
use kernel::{
    alloc::flags::GFP_KERNEL_ACCOUNT,
    impl_has_delayed_work, new_delayed_work, new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
    task::Pid,
    workqueue::{DelayedWork, WorkItem},
};
use rhfi_verbs::{
    Pd, QpCap, QpModify, QpState, QpStatus, QpType, Queues as _, RecvWqe, SendQueue, SendSlot, Sge,
};
use rhfi_wire::Qpn;

const DESTROYED: Failure = Failure::new(EINVAL, "the QP has been destroyed");

/// The monotonic time that [`Queues::set_alarm`] goes by. The `kernel` crate's `Instant` does not
/// give its value, which a transport that is also built for the host needs.
pub fn now() -> Duration {
    // SAFETY: The function has no requirements.
    Duration::from_nanos(unsafe { kernel::bindings::ktime_get() }.unsigned_abs())
}

/// What this crate keeps under a QP's lock.
struct State {
    sq: SendQueue<KVVec<SendSlot>, KVVec<Sge>>,
    /// There is none with an SRQ.
    rq: Option<RecvQueue>,
    recv_wqe: RecvWqe<KVec<Sge>>,
    /// When `timer` will run.
    deadline: Option<Duration>,
    /// Whether `IB_EVENT_QP_LAST_WQE_REACHED` has been raised since the last reset.
    last_wqe_reached: bool,
}

impl State {
    fn new<D>(qp_type: QpType, cap: QpCap, srq: Option<&Srq<D>>) -> Result<Self> {
        let storage = |slots, sges| -> Result<_> {
            Ok((
                KVVec::from_elem(SendSlot::default(), slots, GFP_KERNEL_ACCOUNT)?,
                KVVec::from_elem(Sge::default(), sges, GFP_KERNEL_ACCOUNT)?,
            ))
        };
        let rq = srq
            .is_none()
            .then(|| RecvQueue::new(cap.max_recv_wr, cap.max_recv_sge));
        let max_recv_sge = srq.map_or(cap.max_recv_sge, |srq| srq.max_sge) as usize;
        Ok(Self {
            sq: SendQueue::new(qp_type, cap.max_send_wr, cap.max_send_sge, storage)?,
            rq: rq.transpose()?,
            recv_wqe: RecvWqe::new(KVec::from_elem(
                Sge::default(),
                max_recv_sge,
                GFP_KERNEL_ACCOUNT,
            )?),
            deadline: None,
            last_wqe_reached: false,
        })
    }
}

/// A QP. A driver may keep it after its destruction, but can then no longer lock it.
///
/// # Examples
///
/// A responder places the payload of a SEND that fits in one packet:
///
/// ```
/// use kernel::sync::Arc;
/// use rdma::{Bytes, Driver, Qp};
/// use rhfi_verbs::{Buffer, Queues, RecvWc, WcStatus};
///
/// /// Returns `None` if the QP is gone, or has no receive WQE.
/// fn place<D: Driver>(qp: &Arc<Qp<D>>, payload: Bytes<'_>, wc: &RecvWc) -> Option<()> {
///     qp.with(|queues, _| {
///         queues.claim_receive()?;
///         let placed = queues.write(Buffer::Receive, 0, payload);
///         queues.complete_receive(placed.map(|()| wc).map_err(|_| WcStatus::LocalProtection));
///         Some(())
///     })?
/// }
/// ```
#[pin_data]
pub struct Qp<D: Driver> {
    id: QpId,
    qp_num: Qpn,
    qp_type: QpType,
    sq_sig_all: bool,
    /// The task that made it, if that was for a process.
    pid: Option<Pid>,
    pd: Pd,
    device: Arc<Device<D>>,
    send_cq: Arc<Cq<D>>,
    recv_cq: Arc<Cq<D>>,
    srq: Option<Arc<Srq<D>>>,
    notifier: QpNotifier,
    /// `None` once the QP is destroyed.
    #[pin]
    inner: SpinLockIrq<Option<(State, D::Qp)>>,
    #[pin]
    timer: DelayedWork<Self>,
}

impl<D: Driver> Qp<D> {
    /// The QPN, which the driver chose.
    #[doc(alias = "qp_num")]
    pub fn number(&self) -> Qpn {
        self.qp_num
    }

    /// Calls `action` under the QP's lock, unless the QP has been destroyed.
    pub fn with<R>(
        self: &Arc<Self>,
        action: impl FnOnce(&mut Queues<'_, D>, &mut D::Qp) -> R,
    ) -> Option<R> {
        let inner = &mut *self.inner.lock();
        let (state, data) = inner.as_mut()?;
        Some(action(&mut Queues { qp: self, state }, data))
    }

    /// Puts the QP in Error and raises `IB_EVENT_QP_FATAL`, unless it is in Reset or in Error.
    pub fn fail(self: &Arc<Self>) {
        self.with(|queues, data| {
            let driver = &self.device.driver;
            let status = driver.query_qp(data);
            if !matches!(status.state, QpState::Reset | QpState::Error) {
                let modify = QpModify {
                    state: QpState::Error,
                    attributes: status.attributes,
                    send_psn: None,
                    receive_psn: None,
                    notify_drained: false,
                };
                driver.modify_qp(queues, data, &modify);
                self.notifier.fatal();
            }
        });
    }

    pub(crate) fn owner(&self) -> Owner {
        Owner::of(&self.pd)
    }

    pub(crate) fn ring_doorbell(self: &Arc<Self>) {
        self.with(|queues, data| self.device.driver.doorbell(queues, data));
    }

    pub(crate) fn create(
        device: &Arc<Device<D>>,
        init: &mut QpInit<'_, Device<D>>,
        udata: Option<&mut Udata<'_>>,
    ) -> VerbResult<Arc<Self>> {
        init.cap = init.cap.grant(device.attr.max_qp_wr, init.srq.is_some())?;
        let (driver, qp_type, init) = (&device.driver, init.qp_type, &*init);
        let state = State::new(qp_type, init.cap, init.srq.map(|srq| &**srq))?;
        if let Some(udata) = udata {
            let offset = state.rq.as_ref().map_or(Ok(0), |rq| rq.ring.offer(udata))?;
            udata.respond(&offset)?;
        }

        let link = || QpLink::new(GFP_KERNEL_ACCOUNT);
        let (send_link, recv_link) = (link()?, link()?);
        let cqs = [&init.recv_cq.data, &init.send_cq.data];
        let (qp_num, data) = driver
            .create_qp(qp_type, cqs, init.recv_cq_has_dim)
            .map_err(|error| match error {
                _ if error == ENOSPC => device.qps.full().into(),
                _ if error == EBUSY => {
                    Failure::new(error, "the port has a QP of that type already")
                }
                _ => error.into(),
            })?;
        let qp = pin_init!(Self {
            id: init.id,
            qp_num,
            qp_type,
            sq_sig_all: init.sq_sig_all,
            pid: (!init.pd.is_kernel()).then(|| current!().pid()),
            pd: *init.pd,
            device: device.clone(),
            send_cq: init.send_cq.clone(),
            recv_cq: init.recv_cq.clone(),
            srq: init.srq.cloned(),
            notifier: init.notifier.clone(),
            inner <- new_spinlock_irq!(Some((state, data))),
            timer <- new_delayed_work!("Qp::timer"),
        });
        let qp = Arc::pin_init(qp, GFP_KERNEL_ACCOUNT)
            .inspect_err(|_| driver.destroy_qp(qp_num, qp_type, cqs))?;
        qp.send_cq.add_qp(send_link, &qp);
        qp.recv_cq.add_qp(recv_link, &qp);
        driver.add_qp(qp.clone());
        Ok(qp)
    }

    pub(crate) fn modify(self: &Arc<Self>, request: ModifyQp<'_>) -> VerbResult {
        let driver = &self.device.driver;
        let state = self.with(|queues, data| -> VerbResult<_> {
            let before = driver.query_qp(data);
            let modify = request.check(&before)?;
            let address = &modify.attributes.address;
            let has_path = self.qp_type.is_connected() && modify.state != QpState::Reset;
            if has_path
                && (*address != before.attributes.address
                    || modify.state == QpState::ReadyToReceive)
            {
                self.device.check_sl(address)?;
            }
            if matches!(modify.state, QpState::Reset | QpState::Error) {
                // As in `destroy`.
                driver.doorbell(queues, data);
            }
            if modify.state == QpState::Reset {
                queues.reset();
            }
            driver.modify_qp(queues, data, &modify);
            if let Some(mtu) = request.opa_path_mtu() {
                driver.set_opa_path_mtu(data, mtu);
            }
            Ok(modify.state)
        });
        // After a reset the client has its memory back, with no completions.
        if state.ok_or(DESTROYED)?? == QpState::Reset {
            driver.fence();
        }
        Ok(())
    }

    pub(crate) fn query(self: &Arc<Self>) -> VerbResult<QpStatus> {
        self.with(|_, data| self.device.driver.query_qp(data))
            .ok_or(DESTROYED)
    }

    pub(crate) fn post_send(self: &Arc<Self>, wrs: SendWrs<'_>) -> VerbResult {
        in_batches(wrs, |wrs| {
            let posted = self.with(|queues, data| {
                let posted = queues.post_sends(D::qp_state(data), wrs);
                self.device.driver.sends_posted(queues, data);
                posted
            });
            posted.ok_or(DESTROYED)?
        })
    }

    pub(crate) fn post_recv(self: &Arc<Self>, wrs: RecvWrs<'_>) -> VerbResult {
        in_batches(wrs, |wrs| {
            let posted = self.with(|queues, data| {
                let state = D::qp_state(data);
                let posted = queues.post_receives(state, wrs);
                if state == QpState::Error {
                    queues.flush_receives();
                }
                posted
            });
            posted.ok_or(DESTROYED)?
        })
    }

    pub(crate) fn destroy(self: &Arc<Self>) {
        // The client may have seen a receive complete whose ACK the driver has yet to send.
        self.ring_doorbell();
        self.send_cq.remove_qp(self.qp_num);
        self.recv_cq.remove_qp(self.qp_num);
        // The last reference may go with interrupts off, where the work queues cannot be freed.
        let inner = self.inner.lock().take();
        kernel_ext::work::disable_delayed_sync(self);
        self.purge_cqs();
        drop(inner);
        let cqs = [&self.recv_cq.data, &self.send_cq.data];
        self.device
            .driver
            .destroy_qp(self.qp_num, self.qp_type, cqs);
        self.device.driver.fence();
    }

    fn purge_cqs(&self) {
        self.send_cq.purge(self.id);
        self.recv_cq.purge(self.id);
    }
}

impl_has_delayed_work! {
    impl{D: Driver} HasDelayedWork<Self> for Qp<D> { self.timer }
}

impl<D: Driver> WorkItem for Qp<D> {
    type Pointer = Arc<Self>;

    fn run(this: Arc<Self>) {
        this.with(|queues, data| {
            queues.state.deadline = None;
            this.device.driver.expire_qp(queues, data);
        });
    }
}
