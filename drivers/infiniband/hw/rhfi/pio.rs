// SPDX-License-Identifier: GPL-2.0

//! Sending by programmed I/O: a send context for each virtual lane.

use crate::chip::Chip;
use kernel::{
    device::{Bound, Device},
    dma::Coherent,
    io::io_read,
    new_spinlock_irq,
    prelude::*,
    sync::{
        barrier::{mb, Write},
        SpinLockIrq,
    },
    time::Delta,
};
use rhfi_chip::{
    firmware::words,
    txe::{
        self, check, context, credit_ctrl, credit_return, ctrl, init, pbc, BLOCK, CREDIT_GROUP,
        PBC_LEN,
    },
    Reg, REG_SIZE,
};
use rhfi_wire::{header::ICRC_LEN, ud::Datagram, Sc, Vl, DWORD};

/// The blocks of each context.
const BLOCKS: usize = 512;

/// Credits come back when there are this many. A full ring holds more than this, so a sender that
/// waits is always woken.
const THRESHOLD: usize = BLOCKS / 4;

const WORDS_PER_BLOCK: usize = BLOCK / REG_SIZE;
const INIT_TIMEOUT: Delta = Delta::from_millis(10);

static_assert!((PBC_LEN + Datagram::MAX_LEN).div_ceil(BLOCK) <= BLOCKS - THRESHOLD);
static_assert!(credit_return::COUNTER.max() as usize >= 2 * BLOCKS - 1);

/// Why a packet was not sent.
pub(crate) enum Stalled {
    /// There is no room. The lane will interrupt when there is.
    Full,
    /// The lane is not running.
    Closed,
}

struct Ring {
    open: bool,
    /// The blocks written since the context was started; it wraps.
    filled: usize,
    /// Where a packet is put together, since the chip takes only whole words.
    staging: KVec<u8>,
}

/// A send context. Its number is the index of its lane.
struct Lane {
    number: usize,
    vl: Vl,
    ring: Pin<KBox<SpinLockIrq<Ring>>>,
}

pub(crate) struct Lanes {
    lanes: KVec<Lane>,
    /// The word of each context in which the chip returns its credits.
    credits: Coherent<[u64]>,
}

impl Lanes {
    pub(crate) fn new(device: &Device<Bound>, chip: &Chip) -> Result<Self> {
        let (contexts, memory) = (
            chip.checked_read(Reg::SendContexts)?,
            chip.checked_read(Reg::SendPioMemSize)?,
        );
        if contexts < Vl::COUNT as u64 || memory < (Vl::COUNT * BLOCKS * BLOCK) as u64 {
            dev_err!(
                device,
                "{contexts} send contexts with {memory} bytes are too few\n"
            );
            return Err(ENODEV);
        }
        let mut lanes = KVec::new();
        for (number, vl) in Vl::ALL.into_iter().enumerate() {
            let ring = Ring {
                open: false,
                filled: 0,
                staging: KVec::from_elem(0, Datagram::MAX_LEN, GFP_KERNEL)?,
            };
            lanes.push(
                Lane {
                    number,
                    vl,
                    ring: KBox::pin_init(new_spinlock_irq!(ring), GFP_KERNEL)?,
                },
                GFP_KERNEL,
            )?;
        }
        let credits =
            Coherent::zeroed_slice(device, Vl::COUNT.next_multiple_of(CREDIT_GROUP), GFP_KERNEL)?;
        Ok(Self { lanes, credits })
    }

    /// The numbers of the send contexts.
    pub(crate) fn contexts() -> core::ops::Range<usize> {
        0..Vl::COUNT
    }

    /// Starts the transmit engine with every context empty.
    pub(crate) fn start(&self, chip: &Chip) -> Result {
        for (reg, field) in Vl::ALL.into_iter().filter_map(txe::max_dwords) {
            chip.update(reg, field, (Datagram::MAX_LEN + ICRC_LEN) / DWORD);
        }
        Self::contexts().try_for_each(|number| self.restart(chip, number))?;
        chip.write(Reg::SendCtrl, ctrl::ENABLE.mask() | ctrl::ARBITER.mask());
        Ok(())
    }

    /// Makes every send fail until the next start.
    pub(crate) fn close(&self) {
        self.lanes
            .iter()
            .for_each(|lane| lane.ring.lock().open = false);
    }

    /// Empties and starts one context, also if it has halted.
    pub(crate) fn restart(&self, chip: &Chip, number: usize) -> Result {
        let lane = self.lanes.get(number).ok_or(EINVAL)?;
        lane.ring.lock().open = false;
        let shape = context::BASE.put(number.saturating_mul(BLOCKS)) | context::BLOCKS.put(BLOCKS);
        chip.write_flushed(Reg::SendCtxtCtrl(number), shape);
        kernel::io::io_write!(self.credits, [try: number], 0);

        let line = (number / CREDIT_GROUP).saturating_mul(CREDIT_GROUP * REG_SIZE) as u64;
        chip.write(
            Reg::SendCtxtCreditReturnAddr(number),
            self.credits.dma_address().wrapping_add(line),
        );
        chip.write(
            Reg::SendCtxtCreditCtrl(number),
            credit_ctrl::THRESHOLD.put(THRESHOLD),
        );
        chip.write(
            Reg::SendCtxtCheckVl(number),
            (!(1u16 << lane.vl.get())).into(),
        );
        let checks = [
            check::ENABLE,
            check::VL,
            check::TOO_SHORT,
            check::BAD_LENGTH,
            check::TOO_LONG,
        ];
        chip.write(
            Reg::SendCtxtCheckEnable(number),
            checks.into_iter().fold(0, |all, check| all | check.mask()),
        );

        chip.write(
            Reg::SendPioInitCtxt,
            init::ONE.mask() | init::CONTEXT.put(number),
        );
        let status = chip.wait(
            "a send context",
            Reg::SendPioInitCtxt,
            INIT_TIMEOUT,
            |status| !init::IN_PROGRESS.get(status),
        )?;
        if init::FAILED.get(status) {
            dev_err!(chip.device(), "send context {number} does not start\n");
            return Err(EIO);
        }
        chip.write_flushed(Reg::SendCtxtCtrl(number), shape | context::ENABLE.mask());
        let mut ring = lane.ring.lock();
        (ring.open, ring.filled) = (true, 0);
        Ok(())
    }

    fn lane(&self, vl: Vl) -> Result<&Lane, Stalled> {
        vl.index()
            .and_then(|index| self.lanes.get(index))
            .ok_or(Stalled::Closed)
    }

    /// The word with which the chip last returned the credits of `lane`.
    fn credit_word(&self, lane: &Lane) -> Result<u64> {
        Ok(io_read!(self.credits, [try: lane.number]))
    }

    fn check_room(&self, lane: &Lane, ring: &Ring, blocks: usize) -> Result<(), Stalled> {
        let word = self
            .credit_word(lane)
            .ok()
            .filter(|&word| ring.open && !credit_return::HALTED.get(word))
            .ok_or(Stalled::Closed)?;
        let in_use = ring.filled.wrapping_sub(credit_return::COUNTER.get(word))
            & credit_return::COUNTER.max() as usize;
        (in_use.saturating_add(blocks) <= BLOCKS)
            .then_some(())
            .ok_or(Stalled::Full)
    }

    /// Sends a packet of `len` bytes, without its ICRC, on `vl` and `sc`. Once there is room,
    /// `build` puts it together and says whether to mark it as bad. If there is none, `wait` is
    /// called before the lane is told to interrupt.
    pub(crate) fn send(
        &self,
        chip: &Chip,
        (vl, sc): (Vl, Sc),
        len: usize,
        wait: impl FnOnce(),
        build: impl FnOnce(&mut [u8]) -> bool,
    ) -> Result<(), Stalled> {
        let lane = self.lane(vl)?;
        let ring = &mut *lane.ring.lock();
        let total = len.saturating_add(PBC_LEN);
        let blocks = total.div_ceil(BLOCK);
        if let Err(Stalled::Full) = self.check_room(lane, ring, blocks) {
            wait();
            // Credits that came back before the chip saw this are found by the second look.
            let interrupting =
                credit_ctrl::THRESHOLD.put(THRESHOLD) | credit_ctrl::INTERRUPT.mask();
            chip.write_flushed(Reg::SendCtxtCreditCtrl(lane.number), interrupting);
        }
        self.check_room(lane, ring, blocks)?;

        let packet = ring.staging.get_mut(..len).ok_or(Stalled::Closed)?;
        let control = pbc::DWORDS.put(total / DWORD)
            | pbc::VL.put(vl)
            | pbc::SC4.put(sc.split().1)
            | pbc::HEADER_CRC.put(txe::NO_HEADER_CRC)
            | pbc::SPOIL.put(build(packet));
        let mut contents = Iterator::chain([control].into_iter(), words::<REG_SIZE>(packet));
        let window = txe::PIO_BASE.saturating_add(lane.number.saturating_mul(txe::PIO_WINDOW));
        for index in 0..blocks {
            let alias = if index == 0 { txe::START_OF_PACKET } else { 0 };
            let block = window | alias | (ring.filled % BLOCKS).saturating_mul(BLOCK);
            for word in 0..WORDS_PER_BLOCK {
                chip.send_buffers.write(
                    block | word.saturating_mul(REG_SIZE),
                    contents.next().unwrap_or(0),
                );
            }
            ring.filled = ring.filled.wrapping_add(1);
        }
        // Unlocking does not order write-combined stores.
        mb(Write);
        Ok(())
    }

    /// Lends `use_buffer` the staging buffer of `vl`, for a packet that stays within the port.
    pub(crate) fn stage(&self, vl: Vl, use_buffer: impl FnOnce(&mut [u8])) -> Result<(), Stalled> {
        self.lane(vl)
            .map(|lane| use_buffer(&mut lane.ring.lock().staging))
    }

    /// Stops the lanes' interrupts, until a sender next has to wait.
    pub(crate) fn stop_interrupts(&self, chip: &Chip) {
        for lane in &self.lanes {
            let _ring = lane.ring.lock();
            chip.write(
                Reg::SendCtxtCreditCtrl(lane.number),
                credit_ctrl::THRESHOLD.put(THRESHOLD),
            );
        }
    }
}
