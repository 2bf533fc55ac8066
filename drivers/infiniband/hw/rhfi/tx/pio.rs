// SPDX-License-Identifier: GPL-2.0

//! Send contexts, to which the CPU writes packets by programmed I/O (PIO).

use super::{
    csrs::SendCtxtCsrs,
    txreq::{send_checks, TxError, TxReq, MAX_PACKET_LEN},
};
use crate::hw::Chip;
use kernel::{
    device::{Bound, Device},
    dma::Coherent,
    io::{io_read, io_write, Io},
    new_spinlock_irq,
    prelude::*,
    sync::{
        barrier::{mb, Write},
        Arc, SpinLockIrq,
    },
};
use rhfi_chip::{txe::*, REG_SIZE};
use rhfi_wire::Vl;

/// Each data VL has this many send contexts.
const CONTEXTS_PER_VL: usize = 2;
/// The send context of VL15, which comes after those of the data VLs.
const VL15_CONTEXT: usize = Vl::DATA_VLS as usize * CONTEXTS_PER_VL;
/// The number of send contexts in use.
pub(crate) const SEND_CONTEXTS: usize = VL15_CONTEXT + 1;

/// The blocks of each context, and so its PIO credits.
const BLOCKS: usize = 512;
/// The chip returns credits when it has freed this many blocks. A full context holds more than
/// this, so a QP that waits is always woken.
const THRESHOLD: usize = BLOCKS / 4;
/// The blocks of the longest packet.
const MAX_BLOCKS: usize = (PBC_LEN + MAX_PACKET_LEN).div_ceil(BLOCK);
/// hfi1 gives block 0 to no context.
const FIRST_BLOCK: usize = 1;
/// The first block that the kernel leaves to processes.
pub(super) const END_BLOCK: usize = FIRST_BLOCK + SEND_CONTEXTS * BLOCKS;

static_assert!(MAX_BLOCKS <= BLOCKS - THRESHOLD);
static_assert!(CreditReturn::COUNTER.max() as usize >= 2 * BLOCKS - 1);

/// The number of the send context that `affinity` chooses among those of `vl`.
pub(super) fn context_of(vl: Vl, affinity: usize) -> usize {
    match vl {
        Vl::VL15 => VL15_CONTEXT,
        _ => usize::from(vl.get())
            .saturating_mul(CONTEXTS_PER_VL)
            .saturating_add(affinity % CONTEXTS_PER_VL),
    }
}

type Block = [[u8; REG_SIZE]; BLOCK / REG_SIZE];

struct State {
    enabled: bool,
    /// The blocks written so far. A restart moves it on to where the chip's count is zero.
    fill: u64,
    /// Where a packet is put together, since the chip takes only whole blocks.
    staging: KVec<Block>,
}

/// What [`SendContext::status`] returns.
pub(crate) struct PioStatus {
    pub(crate) vl: Vl,
    pub(crate) enabled: bool,
    /// Its part of the chip's PIO memory.
    pub(crate) ctrl: SendCtxtCtrl,
    /// The blocks written so far.
    pub(crate) fill: u64,
    pub(crate) credits: CreditReturn,
}

/// A ring of blocks in the chip that sends on one VL.
#[pin_data]
pub(super) struct SendContext {
    csrs: SendCtxtCsrs,
    vl: Vl,
    /// A line for the [`CreditReturn`] of each context, since the chip may write all of it.
    credit_returns: Arc<Coherent<[u64]>>,
    #[pin]
    state: SpinLockIrq<State>,
}

impl SendContext {
    /// All [`SEND_CONTEXTS`], not yet started.
    pub(super) fn all(device: &Device<Bound>, chip: &Arc<Chip>) -> Result<Pin<KBox<[Self]>>> {
        let (contexts, memory) = (
            chip.checked_read(SendContexts)?,
            chip.checked_read(SendPioMemSize)?,
        );
        if contexts < SEND_CONTEXTS as u64 || memory < (END_BLOCK * BLOCK) as u64 {
            dev_err!(
                device,
                "{contexts} send contexts with {memory} bytes are too few\n"
            );
            return Err(ENODEV);
        }
        let credit_returns =
            Coherent::zeroed_slice(device, SEND_CONTEXTS * CREDIT_LINE, GFP_KERNEL)?;
        let credit_returns = &Arc::new(credit_returns, GFP_KERNEL)?;
        let context = |number: usize| {
            let base = number.saturating_mul(BLOCKS).saturating_add(FIRST_BLOCK);
            try_pin_init!(Self {
                csrs: SendCtxtCsrs {
                    chip: chip.clone(),
                    number,
                    blocks: base..base.saturating_add(BLOCKS),
                },
                vl: *Vl::ALL.get(number / CONTEXTS_PER_VL).ok_or(EINVAL)?,
                credit_returns: credit_returns.clone(),
                state <- new_spinlock_irq!(State {
                    enabled: false,
                    fill: 0,
                    staging: KVec::from_elem(Block::default(), MAX_BLOCKS, GFP_KERNEL)?,
                }),
            })
        };
        KBox::pin_slice(context, SEND_CONTEXTS, GFP_KERNEL)
    }

    /// Makes every send fail until the next restart.
    pub(super) fn close(&self) {
        self.state.lock().enabled = false;
    }

    /// The first word of the context's line of `credit_returns`.
    fn credit_line(&self) -> usize {
        self.csrs.number.saturating_mul(CREDIT_LINE)
    }

    fn credit_word(&self) -> usize {
        self.credit_line() | (self.csrs.number % CREDIT_LINE)
    }

    /// Disables the context, which has been closed.
    pub(super) fn disable(&self) {
        self.csrs.disable();
    }

    /// Restarts a context that has failed.
    pub(super) fn recover(&self) -> Result {
        // A restart of all contexts may have come first.
        match self.csrs.await_failure()? {
            true => self.restart(),
            false => Ok(()),
        }
    }

    /// Empties and enables the context.
    pub(super) fn restart(&self) -> Result {
        let (chip, number) = (&self.csrs.chip, self.csrs.number);
        self.close();
        self.csrs.restart(|| {
            io_write!(*self.credit_returns, [try: self.credit_word()], 0);
            let line = self.credit_line().saturating_mul(REG_SIZE) as u64;
            chip.write(
                SendCtxtCreditReturnAddr(number),
                self.credit_returns.dma_address().wrapping_add(line),
            );
            chip.write(SendCtxtCreditCtrl(number), Self::credit_ctrl(false));
            chip.write(SendCtxtCheckVl(number), (!(1u16 << self.vl.get())).into());
            chip.write(SendCtxtCheckEnable(number), send_checks());
            Ok(())
        })?;

        let state = &mut *self.state.lock();
        state.enabled = true;
        state.fill = state
            .fill
            .next_multiple_of(const { CreditReturn::COUNTER.max() + 1 });
        Ok(())
    }

    fn credit_ctrl(interrupt: bool) -> SendCtxtCreditCtrl {
        SendCtxtCreditCtrl::THRESHOLD.put(THRESHOLD)
            | SendCtxtCreditCtrl::CREDIT_INTR.put(interrupt)
    }

    fn credit_return(&self) -> Result<CreditReturn> {
        Ok(CreditReturn::from_raw(
            io_read!(*self.credit_returns, [try: self.credit_word()]),
        ))
    }

    pub(super) fn status(&self) -> PioStatus {
        let state = &*self.state.lock();
        PioStatus {
            vl: self.vl,
            enabled: state.enabled,
            ctrl: self.csrs.ctrl(),
            fill: state.fill,
            credits: self.credit_return().unwrap_or_default(),
        }
    }

    /// Checks that the chip has returned the credits of all but `limit` blocks. If it has not,
    /// `iowait` is called before the credit interrupt is switched on.
    fn check_in_use(
        &self,
        state: &State,
        limit: usize,
        iowait: impl FnOnce(),
    ) -> Result<(), TxError> {
        let within_limit = || {
            let credits = self.credit_return().ok().filter(|_| state.enabled);
            let in_use = credits.and_then(|credits| credits.blocks_in_use(state.fill));
            in_use.map(|blocks| blocks <= limit).ok_or(TxError::Stopped)
        };
        if within_limit()? {
            return Ok(());
        }
        iowait();
        // Credits that came back before the chip saw this write are found by the second look.
        self.csrs.chip.write_flushed(
            SendCtxtCreditCtrl(self.csrs.number),
            Self::credit_ctrl(true),
        );
        within_limit()?.then_some(()).ok_or(TxError::Full)
    }

    /// Whether the blocks before `end` have left or been lost. If not, `iowait` has been called as
    /// in [`Self::send`].
    pub(super) fn has_sent(&self, end: u64, iowait: impl FnOnce()) -> bool {
        let state = &*self.state.lock();
        let later = state.fill.saturating_sub(end) as usize;
        !matches!(self.check_in_use(state, later, iowait), Err(TxError::Full))
    }

    /// Copies a packet to the chip, and returns the number of the block after its last.
    ///
    /// If there are enough credits, `commit` gives the PBC. If not, `iowait` is called before the
    /// credit interrupt can come.
    pub(super) fn send<D: rdma::Driver>(
        &self,
        req: &TxReq<'_, '_, D>,
        commit: impl FnOnce() -> Pbc,
        iowait: impl FnOnce(),
    ) -> Result<u64, TxError> {
        let state = &mut *self.state.lock();
        let blocks = req.len.saturating_add(PBC_LEN).div_ceil(BLOCK);
        self.check_in_use(state, BLOCKS.saturating_sub(blocks), iowait)?;

        let staged = state.staging.get_mut(..blocks).ok_or(TxError::Stopped)?;
        // The rest of the last block must show nothing of an earlier packet.
        *staged.last_mut().ok_or(TxError::Stopped)? = Block::default();
        let words = staged.as_flattened_mut();
        let (first_word, packet) = words.split_first_mut().ok_or(TxError::Stopped)?;
        req.assemble(packet.as_flattened_mut())?;
        // If the QP's next packet goes by SDMA, it has to know that this one has left.
        let pbc = commit() | Pbc::CREDIT_RETURN.put(self.vl != Vl::VL15);
        *first_word = pbc.raw().to_le_bytes();
        let window = self.csrs.number.saturating_mul(PIO_WINDOW);
        let fill = &mut state.fill;
        let copied = self.csrs.chip.pio_buffers.try_access_with(|io| {
            for (index, words) in staged.iter().enumerate() {
                let sop = if index == 0 { START_OF_PACKET } else { 0 };
                let block = window | sop | (*fill as usize % BLOCKS).saturating_mul(BLOCK);
                for (place, &word) in words.iter().enumerate() {
                    io.try_write64(
                        u64::from_le_bytes(word),
                        block | place.wrapping_mul(REG_SIZE),
                    )?;
                }
                *fill = fill.wrapping_add(1);
            }
            Ok(*fill)
        });
        // Unlocking does not order write-combined stores.
        mb(Write);
        copied.map_err(|_| TxError::Stopped)
    }

    /// Switches the credit interrupt off, until a QP next has to wait.
    pub(super) fn disable_credit_intr(&self) {
        let _state = self.state.lock();
        self.csrs.chip.write(
            SendCtxtCreditCtrl(self.csrs.number),
            Self::credit_ctrl(false),
        );
    }
}
