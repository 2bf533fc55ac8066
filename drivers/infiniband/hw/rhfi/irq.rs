// SPDX-License-Identifier: GPL-2.0

//! The MSI-X vectors, and which layer handles each: one for errors, the 8051 and the board,
//! one for PIO credits, one for each SDMA engine, one for each of the kernel's receive contexts,
//! and one for all user contexts, if there are any. Those of the engines and of the kernel's
//! contexts are spread over the CPUs.

use crate::{
    hw::{irq, qsfp, thermal, Chip, HostMessages},
    link::{Engines, Halt, Port},
    rx::{RcvContext, Rx},
    stats::{Stats, SwCounter},
    tx::{IoWait, Tx, SDMA_ENGINES, SEND_CONTEXTS},
    user::UserContexts,
    verbs::DataPath,
};
use kernel::{
    device::Bound,
    irq::{IrqReturn, ThreadedHandler, ThreadedIrqReturn},
    pci,
    prelude::*,
    str::CString,
    sync::Arc,
    time::{delay::fsleep, Delta},
};
use kernel_ext::msix::{Vector, Vectors};
use rhfi_chip::irq::{ErrorBlock, IrqSource};
use rhfi_trace::trace;

/// The packets that are handled with interrupts off, before the rest is left to the IRQ thread.
const BUDGET: usize = 64;
/// The thread handles this many budgets before it rests.
const THREAD_BUDGETS: usize = 32;
const REST: Delta = Delta::from_micros(20);

const GENERAL_VECTOR: usize = 0;
const PIO_CREDIT_VECTOR: usize = 1;
const FIRST_SDMA_VECTOR: usize = 2;
const FIRST_RCV_VECTOR: usize = FIRST_SDMA_VECTOR + SDMA_ENGINES;

/// The blocks whose errors interrupt, in the order of their sources, but for the 8051.
fn error_blocks(users: &UserContexts) -> impl Iterator<Item = ErrorBlock> + '_ {
    use ErrorBlock::*;
    let senders = Iterator::chain(
        (0..SDMA_ENGINES).map(SdmaEngine),
        Iterator::chain(0..SEND_CONTEXTS, users.send_contexts()).map(SendContext),
    );
    let chip_wide = [Cce, Receive, Misc, Pio, Sdma, Egress, Send].into_iter();
    Iterator::chain(Iterator::chain(chip_wide, senders), [Dcc, Lcb])
}

fn pio_credit_sources() -> impl Iterator<Item = IrqSource> {
    (0..SEND_CONTEXTS).map(IrqSource::SendCredit)
}

/// What a vector is for, with the parts that only it needs.
enum Cause {
    General(Arc<Port<DataPath>>, Arc<HostMessages>),
    PioCredit(Arc<Tx>),
    /// With the number of the engine.
    Sdma(usize),
    /// With the number of the context.
    RcvAvail(Arc<Rx>, usize),
    Users,
}

pub(crate) struct Handler {
    cause: Cause,
    chip: Arc<Chip>,
    path: Arc<DataPath>,
    users: Arc<UserContexts>,
    stats: Arc<Stats>,
}

fn overheated(chip: &Chip, port: &Arc<Port<DataPath>>) {
    dev_crit!(
        chip.device(),
        "critical temperature: stopping the HFI until it is bound again\n"
    );
    port.halt(Halt::Overheated);
}

/// Requests the vectors, and then lets the chip interrupt.
pub(crate) fn request(
    pdev: &pci::Device<Bound>,
    engines: &Engines,
    port: &Arc<Port<DataPath>>,
    messages: &Arc<HostMessages>,
    (path, users): (&Arc<DataPath>, &Arc<UserContexts>),
    stats: &Arc<Stats>,
) -> Result<Vectors<Handler>> {
    let Engines { chip, tx, rx, .. } = engines;
    let user_vector = rx.contexts().len().saturating_add(FIRST_RCV_VECTOR);
    let count = user_vector.saturating_add(users.sources().next().is_some().into());
    let vectors = Vectors::new(pdev, count.try_into()?, |vector| {
        let address = pdev.as_ref().name();
        let engine = vector.saturating_sub(FIRST_SDMA_VECTOR);
        let context = vector.saturating_sub(FIRST_RCV_VECTOR);
        let (name, cause) = match vector {
            GENERAL_VECTOR => (
                CString::try_from_fmt(fmt!("rhfi-general@{address}")),
                Cause::General(port.clone(), messages.clone()),
            ),
            PIO_CREDIT_VECTOR => (
                CString::try_from_fmt(fmt!("rhfi-credits@{address}")),
                Cause::PioCredit(tx.clone()),
            ),
            FIRST_SDMA_VECTOR..FIRST_RCV_VECTOR => (
                CString::try_from_fmt(fmt!("rhfi-sdma{engine}@{address}")),
                Cause::Sdma(engine),
            ),
            _ if vector == user_vector => (
                CString::try_from_fmt(fmt!("rhfi-user@{address}")),
                Cause::Users,
            ),
            _ => (
                CString::try_from_fmt(fmt!("rhfi-receive{context}@{address}")),
                Cause::RcvAvail(rx.clone(), context),
            ),
        };
        Ok(Vector {
            name: name?,
            spread: match cause {
                Cause::Sdma(engine) => Some(engine),
                Cause::RcvAvail(_, context) => rx.comp_vector_of(context),
                _ => None,
            },
            handler: Handler {
                cause,
                chip: chip.clone(),
                path: path.clone(),
                users: users.clone(),
                stats: stats.clone(),
            },
        })
    })
    .inspect_err(|error| dev_err!(pdev, "cannot get {count} MSI-X vectors: {error:?}\n"))?;

    let enable = |source, vector: usize| irq::enable(chip, source, vector as u8);
    for block in Iterator::chain(error_blocks(users), [ErrorBlock::Dc8051]) {
        irq::unmask_errors(chip, block);
        enable(IrqSource::Error(block), GENERAL_VECTOR);
    }
    enable(IrqSource::TempCritical, GENERAL_VECTOR);
    enable(qsfp::source(chip), GENERAL_VECTOR);
    pio_credit_sources().for_each(|source| enable(source, PIO_CREDIT_VECTOR));
    for (engine, vector) in (FIRST_SDMA_VECTOR..FIRST_RCV_VECTOR).enumerate() {
        enable(IrqSource::SdmaDone(engine), vector);
    }
    for (context, vector) in rx.contexts().iter().zip(FIRST_RCV_VECTOR..count) {
        enable(IrqSource::RcvAvail(context.number), vector);
    }
    users
        .sources()
        .for_each(|source| enable(source, user_vector));
    // Nothing has been latched of the cage until now, and the heat's source has just been cleared.
    qsfp::take_events(chip);
    if thermal::is_critical(chip) {
        overheated(chip, port);
        return Err(EIO);
    }
    Ok(vectors)
}

impl Handler {
    fn rcv_context(&self) -> Option<&RcvContext> {
        match &self.cause {
            Cause::RcvAvail(rx, number) => rx.contexts().get(*number),
            _ => None,
        }
    }

    /// Handles one budget of packets. Returns true if that was all, and the next will interrupt.
    fn poll(&self, context: &RcvContext) -> bool {
        if self.path.poll(context, BUDGET) < BUDGET {
            return context.rearm();
        }
        self.stats[SwCounter::RcvLimit].add(1);
        false
    }

    fn trace_errors(&self, block: ErrorBlock, errors: u64) {
        let device = self.chip.device().as_ref();
        let (name, index) = match block {
            ErrorBlock::SdmaEngine(engine) => {
                return trace!(sdma_error(device, engine, Some(errors)))
            }
            ErrorBlock::SendContext(context) => (c"send_context", context),
            ErrorBlock::Cce => (c"cce", 0),
            ErrorBlock::Receive => (c"receive", 0),
            ErrorBlock::Misc => (c"misc", 0),
            ErrorBlock::Pio => (c"pio", 0),
            ErrorBlock::Sdma => (c"sdma", 0),
            ErrorBlock::Egress => (c"egress", 0),
            ErrorBlock::Send => (c"send", 0),
            ErrorBlock::Dcc => (c"dcc", 0),
            ErrorBlock::Lcb => (c"lcb", 0),
            ErrorBlock::Dc8051 => (c"dc8051", 0),
        };
        trace!(chip_error(device, name, index, errors));
    }

    fn handle_error(&self, port: &Arc<Port<DataPath>>, block: ErrorBlock) {
        let mut errors = 0;
        if let ErrorBlock::SendContext(_) = block {
            // These can be cleared only in the context's restart.
            errors = self.chip.try_read(block.regs().status).unwrap_or(0);
        } else {
            irq::clear_down(&self.chip, block, |more| errors |= more);
        }
        if errors == 0 {
            return;
        }
        self.stats.errors.count(block, errors);
        self.trace_errors(block, errors);
        let device = self.chip.device();
        if let ErrorBlock::Dcc | ErrorBlock::Lcb | ErrorBlock::SendContext(SEND_CONTEXTS..) = block
        {
            // Each bad packet from the link or from a process is such an error, and is counted. A
            // process sees the halt in its credits, and resets its context itself.
            return kernel_ext::log::debug(
                device.as_ref(),
                format_args!("{block:?} reports the errors {errors:#x}"),
            );
        }
        dev_err!(device, "{block:?} reports the errors {errors:#x}\n");
        port.recover(block, errors);
        self.path.wake_all_waiters();
    }
}

impl ThreadedHandler for Handler {
    fn handle(&self) -> ThreadedIrqReturn {
        self.stats[SwCounter::Interrupts].add(1);
        if let Cause::General(_, messages) = &self.cause {
            irq::for_each_pending(&self.chip, [ErrorBlock::Dc8051].into_iter(), |_| {
                messages.handle_interrupt(&self.chip)
            });
        }
        match self.rcv_context() {
            Some(context) if self.poll(context) => ThreadedIrqReturn::Handled,
            _ => ThreadedIrqReturn::WakeThread,
        }
    }

    fn handle_threaded(&self) -> IrqReturn {
        match &self.cause {
            Cause::General(port, _) => {
                if irq::take(&self.chip, IrqSource::TempCritical) {
                    overheated(&self.chip, port);
                }
                if irq::take(&self.chip, qsfp::source(&self.chip)) {
                    port.handle_cage_events();
                }
                port.handle_host_messages();
                irq::for_each_pending(&self.chip, error_blocks(&self.users), |block| {
                    self.handle_error(port, block)
                });
            }
            Cause::PioCredit(tx) => {
                tx.disable_credit_intr();
                irq::clear_flushed(&self.chip, pio_credit_sources());
                self.path.wake(IoWait::Pio);
            }
            &Cause::Sdma(engine) => {
                // If the engine has descriptors, the read of its head pushes this write to the chip.
                irq::clear(&self.chip, IrqSource::SdmaDone(engine));
                self.path.wake(IoWait::Sdma(engine));
                self.users.run_sdma();
            }
            Cause::Users => self.users.wake_pollers(),
            Cause::RcvAvail(..) => {
                let flooded =
                    |context: &&RcvContext| !(0..THREAD_BUDGETS).any(|_| self.poll(context));
                // A flood must neither starve the CPU nor hold up the device's removal, so the
                // thread rests, and then has the chip interrupt again.
                if let Some(context) = self.rcv_context().filter(flooded) {
                    fsleep(REST);
                    context.retrigger();
                }
            }
        }
        IrqReturn::Handled
    }
}
