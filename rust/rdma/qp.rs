// SPDX-License-Identifier: GPL-2.0

//! Datagram queue pairs: their queues and states.

mod ops;

pub(crate) use ops::fill_ops;

use crate::{bindings, cq::Cq, ring::Ring, Driver, RecvBuffer, SendRequest, GRH_LEN, PORT};
use core::mem;
use kernel::{
    prelude::*,
    sync::{Arc, SpinLockIrq},
};

/// What a queue pair is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QpKind {
    /// QP0, for subnet management.
    Smi,
    /// QP1, for general services.
    Gsi,
    /// Any other datagrams.
    Ud,
}

/// The attributes that datagrams are sent and checked with.
#[derive(Clone, Copy, Default)]
pub struct QpAttr {
    /// The queue key.
    pub qkey: u32,
    /// The partition.
    pub pkey_index: u16,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u32)]
enum State {
    #[default]
    Reset = bindings::IB_QPS_RESET,
    Init = bindings::IB_QPS_INIT,
    ReadyToReceive = bindings::IB_QPS_RTR,
    ReadyToSend = bindings::IB_QPS_RTS,
    SendDrained = bindings::IB_QPS_SQD,
    SendError = bindings::IB_QPS_SQE,
    Error = bindings::IB_QPS_ERR,
}

/// What became of a request to send.
pub enum Progress {
    /// It is done with, whether or not a packet left.
    Sent,
    /// It must wait. The driver calls [`Qp::send`] again when it can go.
    Blocked,
    /// It is longer than a datagram can be, which stops the send queue.
    TooLong,
}

/// A datagram that has been written to a [`RecvBuffer`].
pub struct Arrival {
    /// The bytes of payload, which start at [`GRH_LEN`].
    pub len: usize,
    /// Whether there is a global route header before them.
    pub has_grh: bool,
    /// The sending queue pair.
    pub source_qp: u32,
    /// The sending port.
    pub slid: u16,
    /// The service level.
    pub sl: u8,
    /// The low bits of the LID that it was sent to.
    pub path_bits: u8,
    /// Its partition.
    pub pkey_index: u16,
    /// Immediate data.
    pub immediate: Option<u32>,
    /// Whether the sender asked for an event.
    pub solicited: bool,
}

/// A work queue. Each of the two has a copy of the state and attributes, to be read under its own
/// lock.
struct Queue<T> {
    ring: Ring<T>,
    state: State,
    attr: QpAttr,
    psn: u32,
}

impl<T> Queue<T> {
    fn new(ring: Ring<T>) -> Self {
        Self {
            ring,
            state: State::Reset,
            attr: QpAttr::default(),
            psn: 0,
        }
    }
}

/// A queue pair.
///
/// # Invariants
///
/// Once ib_core has freed `raw`, both queues are empty and neither completion queue names it.
#[pin_data]
pub struct Qp<D: Driver> {
    raw: *mut bindings::ib_qp,
    number: u32,
    caps: bindings::ib_qp_cap,
    signal_all: bool,
    send_cq: Arc<Cq<D>>,
    recv_cq: Arc<Cq<D>>,
    #[pin]
    sends: SpinLockIrq<Queue<SendRequest>>,
    #[pin]
    receives: SpinLockIrq<Queue<RecvBuffer>>,
}

// SAFETY: `raw` is only copied into completions, and belongs to no thread.
unsafe impl<D: Driver> Send for Qp<D> {}
// SAFETY: As above, and the queues are locked.
unsafe impl<D: Driver> Sync for Qp<D> {}

impl<D: Driver> Qp<D> {
    /// The number that the driver chose.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The driver's data of the queue that receives complete on.
    pub fn recv_cq(&self) -> &D::Cq {
        &self.recv_cq.data
    }

    fn completion(
        &self,
        id: u64,
        opcode: bindings::ib_wc_opcode,
        status: bindings::ib_wc_status,
    ) -> bindings::ib_wc {
        let mut wc = bindings::ib_wc {
            qp: self.raw,
            opcode,
            status,
            port_num: PORT,
            ..Default::default()
        };
        wc.__bindgen_anon_1.wr_id = id;
        wc
    }

    fn flush_send(&self, id: u64) {
        self.send_cq.push(
            self.completion(id, bindings::IB_WC_SEND, bindings::IB_WC_WR_FLUSH_ERR),
            false,
        );
    }

    fn flush_receive(&self, id: u64) {
        self.recv_cq.push(
            self.completion(id, bindings::IB_WC_RECV, bindings::IB_WC_WR_FLUSH_ERR),
            false,
        );
    }

    /// Offers `transmit` each waiting request in turn, with its sequence number, until one is
    /// blocked. It is called with interrupts off, and may call [`Self::receive`] of any queue pair.
    pub fn send(&self, mut transmit: impl FnMut(&QpAttr, &SendRequest, u32) -> Progress) {
        loop {
            let queue = &mut *self.sends.lock();
            let Some(request) = queue
                .ring
                .front()
                .filter(|_| queue.state == State::ReadyToSend)
            else {
                return;
            };
            let status = match request
                .memory
                .keys_valid
                .then(|| transmit(&queue.attr, request, queue.psn))
            {
                Some(Progress::Blocked) => return,
                Some(Progress::Sent) => bindings::IB_WC_SUCCESS,
                Some(Progress::TooLong) => bindings::IB_WC_LOC_LEN_ERR,
                None => bindings::IB_WC_LOC_PROT_ERR,
            };
            let mut wc = self.completion(request.id, bindings::IB_WC_SEND, status);
            wc.byte_len = u32::try_from(request.payload_len()).unwrap_or(u32::MAX);
            let signalled = request.signalled || self.signal_all;
            queue.ring.pop();
            queue.psn = queue.psn.wrapping_add(1);

            if signalled || status != bindings::IB_WC_SUCCESS {
                self.send_cq.push(wc, false);
            }
            if status != bindings::IB_WC_SUCCESS {
                queue.state = State::SendError;
                while let Some(SendRequest { id, .. }) = queue.ring.pop() {
                    self.flush_send(id);
                }
            }
        }
    }

    /// If the queue pair is in a state to receive, offers `deliver` its next buffer, if it has one.
    /// Returning an arrival uses the buffer up. `deliver` is called with interrupts off.
    pub fn receive(
        &self,
        deliver: impl FnOnce(&QpAttr, Option<&mut RecvBuffer>) -> Option<Arrival>,
    ) {
        let queue = &mut *self.receives.lock();
        if matches!(queue.state, State::Reset | State::Init | State::Error) {
            return;
        }
        let Some(arrival) = deliver(&queue.attr, queue.ring.front()) else {
            return;
        };
        let Some(buffer) = queue.ring.pop() else {
            return;
        };

        let mut wc = self.completion(buffer.id, bindings::IB_WC_RECV, bindings::IB_WC_SUCCESS);
        // The owner trusts this length, whatever the driver claims.
        wc.byte_len = arrival.len.saturating_add(GRH_LEN).min(buffer.capacity()) as u32;
        wc.src_qp = arrival.source_qp;
        wc.slid = arrival.slid.into();
        wc.sl = arrival.sl;
        wc.dlid_path_bits = arrival.path_bits;
        wc.pkey_index = arrival.pkey_index;
        if arrival.has_grh {
            wc.wc_flags |= bindings::IB_WC_GRH as c_int;
        }
        if let Some(immediate) = arrival.immediate {
            wc.wc_flags |= bindings::IB_WC_WITH_IMM as c_int;
            wc.ex.imm_data = immediate.to_be();
        }
        self.recv_cq.push(wc, arrival.solicited);
    }

    /// Moves to `state`. Reset forgets every request and completion, and Error flushes requests.
    fn enter(
        &self,
        state: State,
        sends: &mut Queue<SendRequest>,
        receives: &mut Queue<RecvBuffer>,
    ) {
        (sends.state, receives.state) = (state, state);
        match state {
            State::Reset => {
                sends.ring.retain(|_| false);
                receives.ring.retain(|_| false);
                self.send_cq.purge(self.raw);
                self.recv_cq.purge(self.raw);
            }
            State::Error => {
                while let Some(SendRequest { id, .. }) = sends.ring.pop() {
                    self.flush_send(id);
                }
                while let Some(RecvBuffer { id, .. }) = receives.ring.pop() {
                    self.flush_receive(id);
                }
            }
            _ => {}
        }
    }

    /// Makes ready for ib_core to free `raw`.
    fn retire(&self) {
        // The last reference may go with interrupts off, where a large ring cannot be freed.
        let _rings = {
            let (sends, receives) = (&mut *self.sends.lock(), &mut *self.receives.lock());
            self.enter(State::Reset, sends, receives);
            (mem::take(&mut sends.ring), mem::take(&mut receives.ring))
        };
    }
}
