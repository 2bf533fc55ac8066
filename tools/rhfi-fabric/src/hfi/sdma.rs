// SPDX-License-Identifier: MIT

//! The SDMA engines. Each fetches one packet at a time from its descriptor queue (descq), and moves
//! the head past the packet's descriptors when it has left the egress.
//!
//! An engine reads a packet some time after the doorbell, and no faster than the link sends. So
//! memory that a driver gives back too early shows on the cable.

use super::{
    ahg,
    egress::{EgressPacket, Source},
    fault::Wait,
    interrupts::BlockError,
    rules::Rule,
    timing::Late,
    Adapter, Host,
};
use crate::clock::Cycles;
use rhfi_chip::{
    irq::IrqSource,
    sdma::*,
    txe::{Pbc, SendEgressErrStatus, SDMA_ENGINES},
    Field,
};
use rhfi_wire::DWORD;
use std::ops::RangeInclusive;

/// How long an idle engine takes to read its first packet.
const DOORBELL_DELAY: RangeInclusive<Cycles> = 50..=400;
/// What the link sends in a cycle, at 100 Gb/s.
const BYTES_PER_CYCLE: usize = 16;
/// How long the head can take to reach `SendDmaHeadAddr`. `sdma_gethead` trusts that copy only
/// if the idle timer will tell it to look again.
const HEAD_DELAY: RangeInclusive<Cycles> = 0..=2000;

#[derive(Default)]
struct SdmaEngine {
    running: bool,
    halt_shown: Late,
    cleaned_up: bool,
    /// When it reads its next packet.
    fetch_at: Option<Cycles>,
    /// When the link is done with its last one.
    busy_until: Cycles,
    /// Whether that one has had to wait for link credits.
    stalled: bool,
    /// When the head reaches host memory.
    head_at: Option<Cycles>,
    /// The descriptors retired since the descq was rewound. The head is this modulo its length.
    retired: usize,
    /// [`TxRequest::flags`] of the packet that is in the egress.
    flags: DescQw1,
    /// When the idle interrupt is due.
    idle_at: Option<Cycles>,
    headers: ahg::Headers,
}

/// All SDMA engines, by number.
#[derive(Default)]
pub(super) struct Sdma([SdmaEngine; SDMA_ENGINES]);

impl Sdma {
    /// When an engine next does something by itself.
    pub(super) fn deadline(&self) -> Option<Cycles> {
        let timers = |engine: &SdmaEngine| [engine.fetch_at, engine.head_at, engine.idle_at];
        self.0.iter().flat_map(timers).flatten().min()
    }
}

/// What the descriptors of one packet amount to.
#[derive(Default)]
struct TxRequest {
    /// The PBC and the packet.
    buffer: Vec<u8>,
    descriptors: usize,
    /// The union of the descriptors' second words.
    flags: DescQw1,
    /// The second word of the first, which asks for AHG.
    first: DescQw1,
    /// The descriptors still to come that hold edits of the header, and no bytes.
    edits_left: usize,
}

/// One of an SDMA engine's errors.
type EngineError = Field<bool, SendDmaEngErrStatus>;

fn ensure(condition: bool, error: EngineError) -> Result<(), EngineError> {
    condition.then_some(()).ok_or(error)
}

impl<H: Host> Adapter<H> {
    pub(super) fn write_sdma_ctrl(&mut self, engine: usize, [old, new]: [SendDmaCtrl; 2]) {
        let [halt, enable] = [SendDmaCtrl::HALT, SendDmaCtrl::ENABLE];
        if halt.get(new) && !halt.get(old) {
            self.halt_sdma(engine, SendDmaEngErrStatus::HALT);
        } else if halt.get(new) || !enable.get(new) {
            self.stop_sdma(engine);
        } else if halt.get(old) || !enable.get(old) {
            self.engines.sdma.0[engine].running = !self.engines.frozen;
            self.run_sdma(engine);
        }
        if SendDmaCtrl::CLEANUP.get(new) && halt.get(new) {
            self.violate(Rule::CleanupWhileHalting, SendDmaCtrl(engine));
        }
        let sde = &mut self.engines.sdma.0[engine];
        sde.cleaned_up =
            !sde.running && !halt.get(new) && (sde.cleaned_up || SendDmaCtrl::CLEANUP.get(new));
    }

    pub(super) fn sdma_status(&mut self, engine: usize) -> SendDmaStatus {
        let sde = &mut self.engines.sdma.0[engine];
        let shown = sde.halt_shown.read(self.now) && !self.faults.times_out(Wait::SdmaHalt);
        SendDmaStatus::HALTED.put(!sde.running && shown)
            | SendDmaStatus::CLEANED_UP.put(sde.cleaned_up)
    }

    fn descq_len(&self, engine: usize) -> usize {
        SendDmaLenGen::LENGTH.get(self.regs.get(SendDmaLenGen(engine))) * DESCQ_GROUP
    }

    pub(super) fn descq_head(&self, engine: usize) -> u64 {
        let retired = self.engines.sdma.0[engine].retired;
        retired.checked_rem(self.descq_len(engine)).unwrap_or(0) as u64
    }

    /// Writing `SendDmaLenGen` empties the descq: `sdma_hw_start_up` takes its head to be zero.
    pub(super) fn rewind_descq(&mut self, engine: usize) {
        self.engines.sdma.0[engine].retired = 0;
        self.regs.set(SendDmaTail(engine), 0);
        self.flush_egress(Source::Sdma(engine));
    }

    fn stop_sdma(&mut self, engine: usize) {
        let sde = &mut self.engines.sdma.0[engine];
        if std::mem::take(&mut sde.running) {
            sde.halt_shown = self.timing.late(self.now);
        }
        (sde.fetch_at, sde.head_at, sde.idle_at) = (None, None, None);
        self.flush_egress(Source::Sdma(engine));
    }

    pub(super) fn stop_sdma_engines(&mut self) {
        (0..SDMA_ENGINES).for_each(|engine| self.stop_sdma(engine));
    }

    /// Every halt raises the `HALT` error too, which `sdma_engine_error` does not log by itself.
    fn halt_sdma(&mut self, engine: usize, cause: EngineError) {
        self.halt_sdma_for(engine, cause.mask());
    }

    pub(super) fn halt_sdma_for(&mut self, engine: usize, causes: SendDmaEngErrStatus) {
        self.stop_sdma(engine);
        let errors = causes | SendDmaEngErrStatus::HALT.mask();
        self.raise_error(BlockError::SdmaEngine(engine, errors));
    }

    /// Has the engine send what the host has added to the descq.
    pub(super) fn run_sdma(&mut self, engine: usize) {
        let has_work = self.descq_head(engine) != self.regs.get(SendDmaTail(engine));
        let sde = &mut self.engines.sdma.0[engine];
        let is_idle =
            sde.fetch_at.is_none() && self.engines.egress.occupancy(Source::Sdma(engine)) == 0;
        if sde.running && is_idle && has_work {
            let delay = self.timing.delay(DOORBELL_DELAY) + self.faults.sdma_delay;
            sde.fetch_at = Some(sde.busy_until.max(self.now + delay));
            self.fetch_if_due(engine);
        }
    }

    /// Sends each packet whose time has come, as far as link credits allow.
    fn fetch_if_due(&mut self, engine: usize) {
        while let Some(due) = self.engines.sdma.0[engine]
            .fetch_at
            .take_if(|at| *at <= self.now)
        {
            let request = match self.gather(engine) {
                Ok(Some(request)) => request,
                Ok(None) => return,
                Err(error) => return self.halt_sdma(engine, error),
            };
            self.regs
                .count(SendDmaDescFetchedCnt(engine), request.descriptors as u64);
            let sde = &mut self.engines.sdma.0[engine];
            match HeaderMode::from_raw(DescQw1::HEADER_MODE.get(request.first)) {
                None | Some(HeaderMode::NoAhg) => {}
                Some(HeaderMode::Copy) => sde.headers.keep(request.first, &request.buffer),
                Some(_) => self.stats.ahg_packets += 1,
            }
            (sde.flags, sde.idle_at) = (request.flags, None);
            sde.busy_until = due + (request.buffer.len() / BYTES_PER_CYCLE) as Cycles;

            if self.submit(Source::Sdma(engine), request.buffer, request.descriptors) {
                self.transmit();
            } else {
                let disallowed = SendEgressErrStatus::SDMA_DISALLOWED.put(1 << engine);
                self.raise_error(BlockError::Egress(disallowed));
                self.retire(engine, request.descriptors);
            }
            self.engines.sdma.0[engine].stalled =
                self.engines.egress.occupancy(Source::Sdma(engine)) != 0;
        }
    }

    fn sdma_read(&self, address: u64, data: &mut [u8]) -> Result<(), EngineError> {
        self.dma_read(address, data)
            .map_err(|_| SendDmaEngErrStatus::MEM_READ)
    }

    fn read_descriptor(
        &self,
        engine: usize,
        index: usize,
    ) -> Result<(DescQw0, DescQw1), EngineError> {
        let mut bytes = [0; DESC_LEN];
        let descq = self.regs.get(SendDmaBaseAddr(engine));
        self.sdma_read(descq.wrapping_add((index * DESC_LEN) as u64), &mut bytes)?;
        let both = u128::from_le_bytes(bytes);
        Ok((
            DescQw0::from_raw(both as u64),
            DescQw1::from_raw((both >> u64::BITS) as u64),
        ))
    }

    /// Reads the packet at the head of the descq, if all its descriptors are before the tail.
    fn gather(&mut self, engine: usize) -> Result<Option<TxRequest>, EngineError> {
        use SendDmaEngErrStatus as Error;

        let len_gen = self.regs.get(SendDmaLenGen(engine));
        let len = self.descq_len(engine);
        let tail = self.regs.get(SendDmaTail(engine)) as usize;
        ensure(tail < len, Error::TAIL_OUT_OF_BOUNDS)?;

        let mut request = TxRequest::default();
        for count in (self.engines.sdma.0[engine].retired..).take(MAX_DESC) {
            let (lap, index) = (count / len, count % len);
            if index == tail {
                return Ok(None);
            }
            let (qw0, qw1) = self.read_descriptor(engine, index)?;
            request.descriptors += 1;
            if let Some(left) = request.edits_left.checked_sub(1) {
                request.edits_left = left;
                // `submit_tx` gives these no generation.
                for edit in [qw0.raw(), qw1.raw()]
                    .into_iter()
                    .flat_map(|it| [it, it >> u32::BITS])
                {
                    ahg::apply(&mut request.buffer, AhgUpdate::from_raw(edit))?;
                }
                continue;
            }

            // `add_gen` stamps each descriptor with its lap.
            let generation = DescQw1::GENERATION.put(SendDmaLenGen::GENERATION.get(len_gen) + lap);
            let is_current = qw1 & DescQw1::GENERATION.mask() == generation;
            ensure(
                is_current || !SendDmaLenGen::CHECK_GENERATION.get(len_gen),
                Error::GEN_MISMATCH,
            )?;
            ensure(
                DescQw0::FIRST_DESC.get(qw0) == (request.descriptors == 1),
                Error::FIRST_DESC,
            )?;
            let mode = HeaderMode::from_raw(DescQw1::HEADER_MODE.get(qw1))
                .filter(|&mode| mode == HeaderMode::NoAhg || request.descriptors == 1)
                .ok_or(Error::HEADER_SELECT)?;
            if request.descriptors == 1 {
                request.first = qw1;
            }
            if let Some(edits) = ahg::edit_descriptors(mode) {
                request.buffer = self.engines.sdma.0[engine].headers.generate(qw1)?;
                request.edits_left = edits;
            }

            let start = request.buffer.len();
            let end = start + DescQw0::BYTE_COUNT.get(qw0);
            ensure(
                end <= Pbc::LENGTH_DWS.max() as usize * DWORD,
                Error::TOO_LONG,
            )?;
            request.buffer.resize(end, 0);
            self.sdma_read(DescQw0::PHY_ADDR.get(qw0), &mut request.buffer[start..])?;
            request.flags = request.flags | qw1;

            if DescQw0::LAST_DESC.get(qw0) {
                ensure(request.edits_left == 0, Error::HEADER_SELECT)?;
                let pbc = request
                    .buffer
                    .first_chunk()
                    .map(|&word| Pbc::from_raw(u64::from_le_bytes(word)));
                let pbc_dwords = pbc.map(|pbc| Pbc::LENGTH_DWS.get(pbc));
                ensure(end % DWORD == 0, Error::WRONG_DW)?;
                ensure(pbc_dwords == Some(end / DWORD), Error::LENGTH_MISMATCH)?;
                return Ok(Some(request));
            }
        }
        Err(Error::PACKET_DESC_OVERFLOW)
    }

    /// Retires the descriptors of a packet that has left the egress.
    pub(super) fn sdma_sent(&mut self, engine: usize, packet: &EgressPacket) {
        self.stats.sdma_packets += 1;
        let sde = &mut self.engines.sdma.0[engine];
        if std::mem::take(&mut sde.stalled) {
            sde.busy_until = self.now + (packet.packet.bytes.len() / BYTES_PER_CYCLE) as Cycles;
        }
        self.retire(engine, packet.ring_slots);
    }

    /// Moves the head past the `descriptors` of the engine's packet, and tells the host as their
    /// flags ask. `sdma_engine_interrupt` shows the three kinds of interrupt.
    fn retire(&mut self, engine: usize, descriptors: usize) {
        let idle_after = self.regs.get(SendDmaReloadCnt(engine)) as u32;
        let sde = &mut self.engines.sdma.0[engine];
        sde.retired += descriptors;
        sde.idle_at = (idle_after != 0).then(|| self.now + Cycles::from(idle_after));

        let flags = sde.flags;
        if DescQw1::HEAD_TO_HOST.get(flags) {
            sde.head_at
                .get_or_insert(self.now + self.timing.delay(HEAD_DELAY));
        }
        if self.descq_head(engine) != self.regs.get(SendDmaTail(engine)) {
            let sde = &mut self.engines.sdma.0[engine];
            sde.fetch_at = sde
                .running
                .then_some(sde.busy_until + self.faults.sdma_delay);
        }
        if DescQw1::INT_REQ.get(flags) {
            self.raise_sdma(engine, IrqSource::SdmaDone);
        }
        let countdown = self.regs.get(SendDmaDescCnt(engine));
        self.regs.set(
            SendDmaDescCnt(engine),
            countdown.saturating_sub(descriptors as u64),
        );
        if (1..=descriptors as u64).contains(&countdown) {
            self.raise_sdma(engine, IrqSource::SdmaProgress);
        }
    }

    fn raise_sdma(&mut self, engine: usize, source: fn(usize) -> IrqSource) {
        if SendDmaCtrl::INT_ENABLE.get(self.regs.get(SendDmaCtrl(engine))) {
            self.raise(source(engine));
        }
    }

    pub(super) fn expire_sdma_timers(&mut self) {
        for engine in 0..SDMA_ENGINES {
            self.fetch_if_due(engine);
            let sde = &mut self.engines.sdma.0[engine];
            let idle = sde.idle_at.take_if(|at| *at <= self.now).is_some();
            if sde.head_at.take_if(|at| *at <= self.now || idle).is_some() {
                let head = self.descq_head(engine).to_le_bytes();
                self.dma_write(self.regs.get(SendDmaHeadAddr(engine)), &head);
            }
            if idle {
                self.raise_sdma(engine, IrqSource::SdmaIdle);
            }
        }
    }
}
