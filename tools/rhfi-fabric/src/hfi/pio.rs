// SPDX-License-Identifier: MIT

//! Send contexts: rings of blocks that the host fills by programmed I/O (PIO), and their credits.
//!
//! `pio_copy` writes a packet's first block through the start-of-packet (SOP) window and fills up
//! its last, so the model sends a packet when its last block is full.

use super::{
    egress::{EgressPacket, Source},
    interrupts::BlockError,
    parity::POISON,
    rules::Rule,
    timing::Late,
    Adapter, Host,
};
use rhfi_chip::{irq::IrqSource, txe::*, Field, REG_SIZE};
use rhfi_wire::DWORD;

/// One of a send context's errors.
type CtxtError = Field<bool, SendCtxtErrStatus>;

#[derive(Clone, Default)]
struct Block {
    words: [u64; BLOCK / REG_SIZE],
    /// A bit for each word that the host has written since the block was last freed.
    written: u8,
    /// Whether the host wrote it through the SOP window.
    sop: bool,
}

impl Block {
    fn is_full(&self) -> bool {
        self.written == u8::MAX
    }
}

#[derive(Clone, Default)]
struct SendContext {
    /// Empty while the context is disabled.
    blocks: Vec<Block>,
    halted: bool,
    /// `sc_restart` waits for this, since the error's interrupt can come first.
    halt_shown: Late,
    /// The running count of the blocks that have gone to the egress as packets.
    launched: usize,
    /// The running count of the blocks that have left the egress.
    freed: usize,
    /// `freed` at the last credit return.
    returned: usize,
}

impl SendContext {
    fn is_enabled(&self) -> bool {
        !self.blocks.is_empty()
    }

    /// Takes the next PBC and packet, and their number of blocks, if all of those are full.
    fn take_packet(&mut self) -> Result<Option<(Vec<u8>, usize)>, CtxtError> {
        let room = self.blocks.len() - (self.launched - self.freed);
        let block = |index| &self.blocks[(self.launched + index) % self.blocks.len()];
        if room == 0 || !block(0).is_full() {
            return Ok(None);
        }
        if !block(0).sop {
            return Err(SendCtxtErrStatus::INCONSISTENT_SOP);
        }
        let pbc = Pbc::from_raw(block(0).words[0]);
        let len = (Pbc::LENGTH_DWS.get(pbc) * DWORD).max(PBC_LEN);
        let count = len.div_ceil(BLOCK);
        if count > self.blocks.len() {
            return Err(SendCtxtErrStatus::WRITE_OVERFLOW);
        }
        for index in 1..count {
            if index == room || !block(index).is_full() {
                return Ok(None);
            }
            if block(index).sop {
                return Err(SendCtxtErrStatus::INCONSISTENT_SOP);
            }
        }
        let words = (0..count).flat_map(|index| block(index).words);
        let bytes = words.flat_map(u64::to_le_bytes).take(len).collect();
        self.launched += count;
        Ok(Some((bytes, count)))
    }
}

/// All send contexts, by number.
pub(super) struct Pio(Vec<SendContext>);

impl Default for Pio {
    fn default() -> Self {
        Self(vec![SendContext::default(); CONTEXTS])
    }
}

impl<H: Host> Adapter<H> {
    /// Empties one send context, for `sc_enable`, or all, for `pio_reset_all`. It takes no time.
    pub(super) fn init_send_contexts(&mut self, init: SendPioInitCtxt) {
        let all = SendPioInitCtxt::ALL_CTXT_INIT.get(init);
        let single = SendPioInitCtxt::SINGLE_CTXT_INIT
            .get(init)
            .then(|| SendPioInitCtxt::CTXT_NUM.get(init));
        for ctxt in (0..CONTEXTS).filter(|&ctxt| all || single == Some(ctxt)) {
            self.reset_send_context(ctxt);
        }
        self.regs.set(SendPioInitCtxt, SendPioInitCtxt::ZERO);
    }

    pub(super) fn write_send_ctxt_ctrl(&mut self, ctxt: usize, [old, new]: [SendCtxtCtrl; 2]) {
        let enabled = SendCtxtCtrl::ENABLE.get(new);
        if SendCtxtCtrl::ENABLE.get(old) == enabled {
            return;
        }
        let halting = !self.engines.pio.0[ctxt]
            .halt_shown
            .has_shown_for(0, self.now);
        // A process can halt its context at any moment, and `hfi1_file_close` does not wait.
        if halting && !self.engines.frozen && !self.is_user_send_context(ctxt) {
            self.violate(Rule::DisableBeforeHalt, SendCtxtCtrl(ctxt));
        }
        if enabled && SendCtxtCtrl::BASE.get(new) == 0 {
            self.violate(Rule::PioBlockZero, SendCtxtCtrl(ctxt));
        }
        if enabled {
            self.check_pio_share(ctxt);
        }
        self.reset_send_context(ctxt);
        // `sc_enable` clears the errors first.
        if enabled && self.regs.get(SendCtxtErrStatus(ctxt)) != SendCtxtErrStatus::ZERO {
            self.halt_send_context(ctxt);
        }
    }

    pub(super) fn send_context_is_enabled(&self, ctxt: usize) -> bool {
        self.engines.pio.0[ctxt].is_enabled()
    }

    /// Whether a process writes to `ctxt`. Only such a context has this check, in
    /// `hfi1_pkt_default_send_ctxt_mask`.
    pub(super) fn is_user_send_context(&self, ctxt: usize) -> bool {
        SendChecks::NON_KDETH.get(self.regs.get(SendCtxtCheckEnable(ctxt)))
    }

    fn reset_send_context(&mut self, ctxt: usize) {
        let ctrl = self.regs.get(SendCtxtCtrl(ctxt));
        let depth = if SendCtxtCtrl::ENABLE.get(ctrl) {
            SendCtxtCtrl::DEPTH.get(ctrl)
        } else {
            0
        };
        self.engines.pio.0[ctxt] = SendContext {
            blocks: vec![Block::default(); depth.min(PIO_WINDOW / BLOCK)],
            ..SendContext::default()
        };
        self.flush_egress(Source::Pio(ctxt));
    }

    pub(super) fn send_ctxt_status(&mut self, ctxt: usize) -> SendCtxtStatus {
        let context = &mut self.engines.pio.0[ctxt];
        SendCtxtStatus::HALTED.put(context.halted && context.halt_shown.read(self.now))
    }

    pub(super) fn send_ctxt_credit_status(&self, ctxt: usize) -> SendCtxtCreditStatus {
        let context = &self.engines.pio.0[ctxt];
        SendCtxtCreditStatus::CURRENT_FREE.put(context.freed)
            | SendCtxtCreditStatus::LAST_RETURNED.put(context.returned)
    }

    /// What `sc_wait_for_packet_egress` polls.
    pub(super) fn egress_ctxt_status(&self, ctxt: usize) -> SendEgressCtxtStatus {
        let occupancy = self.engines.egress.occupancy(Source::Pio(ctxt));
        SendEgressCtxtStatus::HALTED.put(self.engines.pio.0[ctxt].halted)
            | SendEgressCtxtStatus::PACKET_OCCUPANCY.put(occupancy)
    }

    /// Takes a write at `offset` from [`PIO_BASE`]: a `word`, or `None` for anything but one whole
    /// and aligned word. A halted or disabled context ignores it.
    pub(super) fn write_pio(&mut self, offset: usize, word: Option<u64>) {
        let ctxt = offset % START_OF_PACKET / PIO_WINDOW;
        let context = self.engines.pio.0.get_mut(ctxt);
        let Some(context) = context.filter(|it| it.is_enabled() && !it.halted) else {
            return;
        };
        let Some(word) = word else {
            return self.fail_send_context(ctxt, SendCtxtErrStatus::WRITE_CROSSES_BOUNDARY);
        };
        let Some(block) = context.blocks.get_mut(offset % PIO_WINDOW / BLOCK) else {
            return self.fail_send_context(ctxt, SendCtxtErrStatus::WRITE_OUT_OF_BOUNDS);
        };
        let index = offset % BLOCK / REG_SIZE;
        if block.written & (1 << index) != 0 {
            return self.fail_send_context(ctxt, SendCtxtErrStatus::WRITE_OVERFLOW);
        }
        block.words[index] = word;
        block.written |= 1 << index;
        block.sop = offset >= START_OF_PACKET;
        if block.is_full() {
            self.launch(ctxt);
        }
    }

    /// Hands the egress each complete packet of `ctxt`.
    fn launch(&mut self, ctxt: usize) {
        while !self.engines.pio.0[ctxt].halted {
            match self.engines.pio.0[ctxt].take_packet() {
                Ok(None) => return,
                Ok(Some((buffer, blocks))) => {
                    if self.submit(Source::Pio(ctxt), buffer, blocks) {
                        self.transmit();
                    } else {
                        self.fail_send_context(ctxt, SendCtxtErrStatus::DISALLOWED_PACKET);
                    }
                }
                Err(error) => self.fail_send_context(ctxt, error),
            }
        }
    }

    /// Frees the blocks of a packet that has left the egress.
    pub(super) fn pio_sent(&mut self, ctxt: usize, packet: &EgressPacket) {
        let context = &mut self.engines.pio.0[ctxt];
        let depth = context.blocks.len();
        for _ in 0..packet.ring_slots {
            context.blocks[context.freed % depth].written = 0;
            context.freed += 1;
        }
        let threshold = SendCtxtCreditCtrl::THRESHOLD.get(self.regs.get(SendCtxtCreditCtrl(ctxt)));
        if Pbc::CREDIT_RETURN.get(packet.pbc) {
            self.return_credits(ctxt, CreditReturn::DUE_TO_PBC);
        } else if threshold != 0 && context.freed - context.returned >= threshold {
            self.return_credits(ctxt, CreditReturn::DUE_TO_THRESHOLD);
        }
    }

    pub(super) fn force_credit_return(&mut self, ctxt: usize) {
        self.return_credits(ctxt, CreditReturn::DUE_TO_FORCE);
    }

    /// Writes the word that `sc_release_update` reads, where `cr_group_addresses` expects it. That
    /// gives each context a whole line, so the model fills the rest with rubbish.
    fn return_credits(&mut self, ctxt: usize, cause: Field<bool, CreditReturn>) {
        let context = &mut self.engines.pio.0[ctxt];
        if !context.is_enabled() {
            return;
        }
        context.returned = context.freed;
        let credits = CreditReturn::COUNTER.put(context.freed)
            | CreditReturn::HALTED.put(context.halted)
            | cause.mask();
        let mut line = [POISON.to_le_bytes(); CREDIT_LINE];
        line[ctxt % CREDIT_LINE] = credits.raw().to_le_bytes();
        let address = self.read_checked(SendCtxtCreditReturnAddr(ctxt));
        self.dma_write(address, line.as_flattened());
        if SendCtxtCreditCtrl::CREDIT_INTR.get(self.regs.get(SendCtxtCreditCtrl(ctxt))) {
            self.raise(IrqSource::SendCredit(ctxt));
        }
    }

    fn halt_send_context(&mut self, ctxt: usize) {
        self.engines.pio.0[ctxt].halted = true;
        self.flush_egress(Source::Pio(ctxt));
    }

    /// Halts `ctxt` for `error`. It stays halted until the host resets it, as `sc_restart` does.
    fn fail_send_context(&mut self, ctxt: usize, error: CtxtError) {
        self.fail_send_context_for(ctxt, error.mask());
    }

    pub(super) fn fail_send_context_for(&mut self, ctxt: usize, errors: SendCtxtErrStatus) {
        self.halt_send_context(ctxt);
        self.engines.pio.0[ctxt].halt_shown = self.timing.late(self.now);
        self.return_credits(ctxt, CreditReturn::DUE_TO_ERR);
        self.raise_error(BlockError::SendContext(ctxt, errors));
    }

    pub(super) fn halt_send_contexts(&mut self) {
        for ctxt in 0..CONTEXTS {
            if self.engines.pio.0[ctxt].is_enabled() {
                self.halt_send_context(ctxt);
            }
        }
    }
}
