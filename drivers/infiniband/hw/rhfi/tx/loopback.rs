// SPDX-License-Identifier: GPL-2.0

//! Packets whose DLID is the port's own, which the chip does not turn round.
//!
//! They wait in a queue, because the sending QP is locked and the receiving QP may be any.

use super::txreq::{TxError, TxReq, MAX_MTU};
use kernel::{new_spinlock_irq, prelude::*, sync::SpinLockIrq};
use rhfi_wire::packet::Headers;

const LEN: usize = 64;

struct Packet {
    headers: Headers,
    payload: KVec<u8>,
}

struct Ring {
    /// The packet that is being delivered has been taken out, and still counts in `len`.
    slots: KVec<Option<KBox<Packet>>>,
    first: usize,
    len: usize,
}

#[pin_data]
pub(super) struct Loopback {
    #[pin]
    ring: SpinLockIrq<Ring>,
}

impl Loopback {
    pub(super) fn new() -> impl PinInit<Self, Error> {
        let slots = || {
            let mut slots = KVec::new();
            for _ in 0..LEN {
                let payload = KVec::from_elem(0, MAX_MTU.bytes(), GFP_KERNEL)?;
                let packet = Packet {
                    headers: Headers::default(),
                    payload,
                };
                slots.push(Some(KBox::new(packet, GFP_KERNEL)?), GFP_KERNEL)?;
            }
            Ok::<_, Error>(slots)
        };
        try_pin_init!(Self { ring <- new_spinlock_irq!(Ring { slots: slots()?, first: 0, len: 0 }) })
    }

    /// Copies a packet to the queue. Before that can be drained, `commit` is called if there was
    /// room, and `iowait` if there was none.
    pub(super) fn push<D: rdma::Driver>(
        &self,
        req: &TxReq<'_, '_, D>,
        commit: impl FnOnce(),
        iowait: impl FnOnce(),
    ) -> Result<(), TxError> {
        let Ring { slots, first, len } = &mut *self.ring.lock();
        let Some(Some(slot)) = slots
            .get_mut(first.wrapping_add(*len) % LEN)
            .filter(|_| *len < LEN)
        else {
            iowait();
            return Err(TxError::Full);
        };
        req.read_payload(
            slot.payload
                .get_mut(..req.headers.payload_len)
                .ok_or(TxError::Stopped)?,
        )?;
        commit();
        slot.headers = *req.headers;
        *len = len.saturating_add(1);
        Ok(())
    }

    /// Lends the oldest packet to `deliver`, without the lock.
    fn pop(&self, deliver: impl FnOnce(&Headers, &[u8])) -> Option<()> {
        let packet = {
            let Ring { slots, first, len } = &mut *self.ring.lock();
            slots.get_mut(*first).filter(|_| *len > 0)?.take()?
        };
        deliver(
            &packet.headers,
            packet
                .payload
                .get(..packet.headers.payload_len)
                .unwrap_or_default(),
        );
        let Ring { slots, first, len } = &mut *self.ring.lock();
        *slots.get_mut(*first)? = Some(packet);
        (*first, *len) = (first.wrapping_add(1) % LEN, len.saturating_sub(1));
        Some(())
    }

    /// Passes `deliver` the packets in order, at most as many as the queue holds.
    pub(super) fn drain(&self, mut deliver: impl FnMut(&Headers, &[u8])) {
        let _ = (0..LEN).try_for_each(|_| self.pop(&mut deliver));
    }
}
