// SPDX-License-Identifier: GPL-2.0

//! Packets for the port itself, which the chip does not turn round.
//!
//! They wait in a queue, because their sender holds its lock and their receiver may be anyone.

use crate::{
    deliver::Batch,
    device::Hfi,
    transmit::{Outgoing, Refusal},
    waiters::Line,
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{Arc, SpinLockIrq},
    workqueue::{self, WorkItem},
};
use rhfi_wire::{packet::Headers, Mtu};

/// The number of the work item that delivers them.
pub(crate) const DELIVERY: u64 = 2;

const LEN: usize = 64;

struct Packet {
    headers: Headers,
    payload: KVec<u8>,
}

struct Queue {
    /// The packet that is being delivered has been taken out, and still counts.
    slots: KVec<Option<KBox<Packet>>>,
    first: usize,
    len: usize,
}

#[pin_data]
pub(crate) struct Loopback {
    #[pin]
    queue: SpinLockIrq<Queue>,
}

impl Loopback {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        let slots = || {
            let mut slots = KVec::new();
            for _ in 0..LEN {
                let payload = KVec::from_elem(0, Mtu::Bytes4096.bytes(), GFP_KERNEL)?;
                slots.push(
                    Some(KBox::new(
                        Packet {
                            headers: Headers::default(),
                            payload,
                        },
                        GFP_KERNEL,
                    )?),
                    GFP_KERNEL,
                )?;
            }
            Ok::<_, Error>(slots)
        };
        try_pin_init!(Self { queue <- new_spinlock_irq!(Queue { slots: slots()?, first: 0, len: 0 }) })
    }

    /// Lends the oldest packet to `deliver`, without the lock. Only the work item calls this.
    fn pop(&self, deliver: impl FnOnce(&Packet)) -> Option<()> {
        let packet = {
            let Queue { slots, first, len } = &mut *self.queue.lock();
            slots.get_mut(*first).filter(|_| *len > 0)?.take()?
        };
        deliver(&packet);
        let Queue { slots, first, len } = &mut *self.queue.lock();
        *slots.get_mut(*first)? = Some(packet);
        (*first, *len) = (first.wrapping_add(1) % LEN, len.saturating_sub(1));
        Some(())
    }
}

impl Hfi {
    /// Copies a packet to the queue. If that is full, `wait` is called before it can be emptied.
    pub(crate) fn loop_back(
        self: &Arc<Self>,
        packet: &Outgoing<'_, '_>,
        wait: impl FnOnce(),
    ) -> Result<(), Refusal> {
        let Queue { slots, first, len } = &mut *self.loopback.queue.lock();
        let Some(Some(slot)) = slots
            .get_mut(first.wrapping_add(*len) % LEN)
            .filter(|_| *len < LEN)
        else {
            wait();
            return Err(Refusal::Full);
        };
        packet.read_payload(
            slot.payload
                .get_mut(..packet.headers.payload_len)
                .ok_or(Refusal::Closed)?,
        )?;
        slot.headers = *packet.headers;
        *len = len.saturating_add(1);
        // If the item is queued already, it will find the packet.
        let _ = workqueue::system_highpri().enqueue::<_, DELIVERY>(self.clone());
        Ok(())
    }
}

impl WorkItem<DELIVERY> for Hfi {
    type Pointer = Arc<Self>;

    /// A packet that comes meanwhile queues the item again.
    fn run(hfi: Arc<Self>) {
        let mut batch = Batch::new(&hfi);
        let mut deliver = |Packet { headers, payload }: &Packet| {
            batch.deliver(
                headers,
                payload
                    .get(..headers.payload_len)
                    .unwrap_or_default()
                    .into(),
                true,
            );
        };
        let _ = (0..LEN).try_for_each(|_| hfi.loopback.pop(&mut deliver));
        drop(batch);
        hfi.wake(Line::Loopback, || true);
    }
}
