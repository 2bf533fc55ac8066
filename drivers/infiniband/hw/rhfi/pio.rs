// SPDX-License-Identifier: GPL-2.0

//! Sending by programmed I/O: a send context for each side of each data lane, and one for VL15.

use crate::{
    chip::Chip,
    transmit::{Outgoing, Refusal, SIDES},
};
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
use rhfi_wire::{packet::Headers, Vl, DWORD};

/// The context of VL15, which comes after those of the data lanes.
pub(crate) const MANAGEMENT: usize = Vl::DATA_LANES as usize * SIDES;
const COUNT: usize = MANAGEMENT + 1;

/// What the chip is to check of each packet.
pub(crate) const CHECKS: u64 = check::ENABLE.mask()
    | check::VL.mask()
    | check::TOO_SHORT.mask()
    | check::BAD_LENGTH.mask()
    | check::TOO_LONG.mask()
    | check::BYPASS_TOO_SHORT.mask()
    | check::BYPASS_BAD_LENGTH.mask()
    | check::BYPASS_TOO_LONG.mask();

/// The blocks of each context.
const BLOCKS: usize = 512;

/// Credits come back when there are this many. A full ring holds more than this, so a sender that
/// waits is always woken.
const THRESHOLD: usize = BLOCKS / 4;

const WORDS_PER_BLOCK: usize = BLOCK / REG_SIZE;
const INIT_TIMEOUT: Delta = Delta::from_millis(10);

static_assert!((PBC_LEN + Headers::MAX_PACKET_LEN).div_ceil(BLOCK) <= BLOCKS - THRESHOLD);
static_assert!(credit_return::COUNTER.max() as usize >= 2 * BLOCKS - 1);

struct Ring {
    open: bool,
    /// The blocks written so far. A start moves it on to where the chip's count is zero.
    filled: u64,
    /// Where a packet is put together, since the chip takes only whole words.
    staging: KVec<u8>,
}

pub(crate) struct Contexts {
    rings: KVec<Pin<KBox<SpinLockIrq<Ring>>>>,
    /// The word of each context in which the chip returns its credits.
    credits: Coherent<[u64]>,
}

impl Contexts {
    pub(crate) fn new(device: &Device<Bound>, chip: &Chip) -> Result<Self> {
        let (contexts, memory) = (
            chip.checked_read(Reg::SendContexts)?,
            chip.checked_read(Reg::SendPioMemSize)?,
        );
        if contexts < COUNT as u64 || memory < (COUNT * BLOCKS * BLOCK) as u64 {
            dev_err!(
                device,
                "{contexts} send contexts with {memory} bytes are too few\n"
            );
            return Err(ENODEV);
        }
        let mut rings = KVec::new();
        for _ in 0..COUNT {
            let ring = Ring {
                open: false,
                filled: 0,
                staging: KVec::from_elem(0, Headers::MAX_PACKET_LEN, GFP_KERNEL)?,
            };
            rings.push(
                KBox::pin_init(new_spinlock_irq!(ring), GFP_KERNEL)?,
                GFP_KERNEL,
            )?;
        }
        let credits =
            Coherent::zeroed_slice(device, COUNT.next_multiple_of(CREDIT_GROUP), GFP_KERNEL)?;
        Ok(Self { rings, credits })
    }

    /// The numbers of the send contexts.
    pub(crate) fn numbers() -> core::ops::Range<usize> {
        0..COUNT
    }

    /// Starts the transmit engine with every context empty.
    pub(crate) fn start(&self, chip: &Chip) -> Result {
        for (reg, field) in Vl::ALL.into_iter().filter_map(txe::max_dwords) {
            chip.update(reg, field, Headers::MAX_PACKET_LEN / DWORD);
        }
        Self::numbers().try_for_each(|number| self.restart(chip, number))?;
        chip.write(Reg::SendCtrl, ctrl::ENABLE.mask() | ctrl::ARBITER.mask());
        Ok(())
    }

    /// Makes every send fail until the next start.
    pub(crate) fn close(&self) {
        self.rings.iter().for_each(|ring| ring.lock().open = false);
    }

    /// Empties and starts one context, also if it has halted.
    pub(crate) fn restart(&self, chip: &Chip, number: usize) -> Result {
        let ring = self.rings.get(number).ok_or(EINVAL)?;
        let vl = Vl::ALL.get(number / SIDES).ok_or(EINVAL)?;
        ring.lock().open = false;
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
        chip.write(Reg::SendCtxtCheckVl(number), (!(1u16 << vl.get())).into());
        chip.write(Reg::SendCtxtCheckEnable(number), CHECKS);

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
        let mut ring = ring.lock();
        (ring.open, ring.filled) = (
            true,
            ring.filled
                .next_multiple_of(const { credit_return::COUNTER.max() + 1 }),
        );
        Ok(())
    }

    /// The blocks that are not known to have been sent, unless the context is not running.
    fn in_use(&self, number: usize, ring: &Ring) -> Option<usize> {
        let word = (|| Ok::<_, Error>(io_read!(self.credits, [try: number])))();
        txe::blocks_in_use(word.ok().filter(|_| ring.open)?, ring.filled)
    }

    /// Checks that at most `limit` blocks are in use. If more are, `wait` is called before the
    /// context is told to interrupt.
    fn check_use(
        &self,
        chip: &Chip,
        number: usize,
        ring: &Ring,
        limit: usize,
        wait: impl FnOnce(),
    ) -> Result<(), Refusal> {
        let within = || {
            self.in_use(number, ring)
                .map(|blocks| blocks <= limit)
                .ok_or(Refusal::Closed)
        };
        if within()? {
            return Ok(());
        }
        wait();
        // Credits that came back before the chip saw this are found by the second look.
        let interrupting = credit_ctrl::THRESHOLD.put(THRESHOLD) | credit_ctrl::INTERRUPT.mask();
        chip.write_flushed(Reg::SendCtxtCreditCtrl(number), interrupting);
        within()?.then_some(()).ok_or(Refusal::Full)
    }

    /// Checks that the blocks before `end` have left or been lost, with `wait` as for a send.
    pub(crate) fn check_sent(
        &self,
        chip: &Chip,
        number: usize,
        end: u64,
        wait: impl FnOnce(),
    ) -> Result<(), Refusal> {
        let ring = &*self.rings.get(number).ok_or(Refusal::Closed)?.lock();
        match self.check_use(
            chip,
            number,
            ring,
            ring.filled.saturating_sub(end) as usize,
            wait,
        ) {
            Err(Refusal::Closed) => Ok(()),
            checked => checked,
        }
    }

    /// Sends a packet, and returns the number of the block after its last. If there is no room,
    /// `wait` is called before the interrupt that tells of room can come.
    pub(crate) fn send(
        &self,
        chip: &Chip,
        number: usize,
        packet: &Outgoing<'_, '_>,
        wait: impl FnOnce(),
    ) -> Result<u64, Refusal> {
        let ring = &mut *self.rings.get(number).ok_or(Refusal::Closed)?.lock();
        let blocks = packet.len.saturating_add(PBC_LEN).div_ceil(BLOCK);
        self.check_use(chip, number, ring, BLOCKS.saturating_sub(blocks), wait)?;

        let bytes = packet.assemble(&mut ring.staging)?;
        // The sender's next packet may have to know that this one has left.
        let control = packet.commit() | pbc::RETURN_CREDITS.put(number != MANAGEMENT);
        let mut contents = Iterator::chain([control].into_iter(), words::<REG_SIZE>(bytes));
        let window = txe::PIO_BASE.saturating_add(number.saturating_mul(txe::PIO_WINDOW));
        for index in 0..blocks {
            let alias = if index == 0 { txe::START_OF_PACKET } else { 0 };
            let block = window | alias | (ring.filled as usize % BLOCKS).saturating_mul(BLOCK);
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
        Ok(ring.filled)
    }

    /// Stops the contexts' interrupts, until a sender next has to wait.
    pub(crate) fn stop_interrupts(&self, chip: &Chip) {
        for (number, ring) in self.rings.iter().enumerate() {
            let _ring = ring.lock();
            chip.write(
                Reg::SendCtxtCreditCtrl(number),
                credit_ctrl::THRESHOLD.put(THRESHOLD),
            );
        }
    }
}
