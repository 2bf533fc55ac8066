// SPDX-License-Identifier: GPL-2.0

//! Interrupts: a vector for errors and link events, one for send credits, one for the SDMA engines,
//! and one for each receive context.

use crate::{chip::NO_ANSWER, deliver::Batch, device::Hfi, pio::Contexts, sdma, waiters::Line};
use kernel::{
    device::Bound,
    irq::{IrqReturn, ThreadedHandler, ThreadedIrqReturn},
    pci,
    prelude::*,
    str::CString,
    sync::Arc,
    time::{delay::fsleep, Delta},
};
use kernel_ext::msix::Vectors;
use rhfi_chip::{
    cce::{self, ErrorBlock, Source},
    Reg,
};

/// The packets that are handled with interrupts off, before the rest is left to a thread.
const BUDGET: usize = 64;

/// The thread handles this many budgets before it rests.
const THREAD_TURNS: usize = 32;
const REST: Delta = Delta::from_micros(20);

/// The blocks whose errors concern the whole chip.
const CHIP_BLOCKS: [ErrorBlock; 6] = [
    ErrorBlock::Cce,
    ErrorBlock::Receive,
    ErrorBlock::Pio,
    ErrorBlock::Sdma,
    ErrorBlock::Egress,
    ErrorBlock::Send,
];

#[derive(Clone, Copy)]
enum Vector {
    General,
    Credits,
    Sdma,
    Receive(usize),
}

impl Vector {
    const FIRST_RECEIVE: usize = 3;

    fn from_index(index: usize) -> Self {
        match index.checked_sub(Self::FIRST_RECEIVE) {
            Some(context) => Self::Receive(context),
            None if index == 0 => Self::General,
            None if index == 1 => Self::Credits,
            None => Self::Sdma,
        }
    }

    fn for_each_source(self, mut visit: impl FnMut(Source)) {
        match self {
            Self::General => error_blocks().map(Source::Error).for_each(visit),
            Self::Credits => Contexts::numbers().map(Source::SendCredit).for_each(visit),
            Self::Sdma => (0..sdma::ENGINES).map(Source::SdmaDone).for_each(visit),
            Self::Receive(context) => visit(Source::ReceiveAvailable(context)),
        }
    }
}

fn error_blocks() -> impl Iterator<Item = ErrorBlock> {
    let senders = Iterator::chain(
        (0..sdma::ENGINES).map(ErrorBlock::SdmaEngine),
        Contexts::numbers().map(ErrorBlock::SendContext),
    );
    Iterator::chain(
        Iterator::chain(CHIP_BLOCKS.into_iter(), senders),
        [ErrorBlock::Dc8051],
    )
}

pub(crate) struct Handler {
    hfi: Arc<Hfi>,
    vector: Vector,
}

pub(crate) fn set_up<'bound>(
    hfi: &Arc<Hfi>,
    pdev: &'bound pci::Device<Bound>,
) -> Result<Vectors<'bound, Handler>> {
    let count = hfi
        .receivers
        .iter()
        .len()
        .saturating_add(Vector::FIRST_RECEIVE);
    let vectors = Vectors::new(pdev, count.try_into()?, |index| {
        let (vector, address) = (Vector::from_index(index), pdev.as_ref().name());
        let name = match vector {
            Vector::General => CString::try_from_fmt(fmt!("rhfi-general@{address}")),
            Vector::Credits => CString::try_from_fmt(fmt!("rhfi-credits@{address}")),
            Vector::Sdma => CString::try_from_fmt(fmt!("rhfi-sdma@{address}")),
            Vector::Receive(context) => {
                CString::try_from_fmt(fmt!("rhfi-receive{context}@{address}"))
            }
        };
        Ok((
            name?,
            Handler {
                hfi: hfi.clone(),
                vector,
            },
        ))
    })
    .inspect_err(|error| dev_err!(pdev, "cannot get {count} MSI-X vectors: {error:?}\n"))?;

    let chip = &hfi.chip;
    for block in error_blocks() {
        let regs = block.regs();
        chip.write(regs.clear, chip.read(regs.status));
        // A halt that the driver has not asked for has a cause too.
        let is_engine = matches!(block, ErrorBlock::SdmaEngine(_));
        chip.write(regs.mask, !rhfi_chip::sdma::error::HALTED.put(is_engine));
    }
    for index in 0..count {
        Vector::from_index(index).for_each_source(|source| {
            let (map, shift) = Reg::byte_of(Reg::CceIntMap, source.number());
            chip.write(
                map,
                chip.read(map) & !(u64::from(u8::MAX) << shift) | (index as u64) << shift,
            );
            chip.write(Reg::CceIntClear(source.word()), source.bit());
            let mask = Reg::CceIntMask(source.word());
            chip.write(mask, chip.read(mask) | source.bit());
        });
    }
    Ok(vectors)
}

impl Handler {
    fn poll(&self, context: usize) -> bool {
        let hfi = &self.hfi;
        hfi.receivers.get(context).is_none_or(|receiver| {
            let mut batch = Batch::new(hfi);
            let taken = receiver.poll(&hfi.chip, BUDGET, |packet| batch.receive(packet));
            drop(batch);
            taken < BUDGET && receiver.rearm(&hfi.chip)
        })
    }

    fn handle_errors(&self) {
        let chip = &self.hfi.chip;
        // The blocks come in the order of their words, so each word is read once.
        let mut status = None;
        for block in error_blocks() {
            let source = Source::Error(block);
            let (_, bits) = *status.insert(
                status
                    .filter(|&(word, _)| word == source.word())
                    .unwrap_or_else(|| {
                        (source.word(), chip.read(Reg::CceIntStatus(source.word())))
                    }),
            );
            if bits != NO_ANSWER && bits & source.bit() != 0 {
                chip.write(Reg::CceIntClear(source.word()), source.bit());
                self.handle_error(block);
            }
        }
    }

    fn handle_error(&self, block: ErrorBlock) {
        let (hfi, chip, regs) = (&self.hfi, &self.hfi.chip, block.regs());
        if block == ErrorBlock::Dc8051 {
            return hfi.with_port(|port| port.drive_link(hfi, |link| link.take_message(hfi)));
        }
        let errors = chip.read(regs.status);
        chip.write(regs.clear, errors);
        dev_err!(chip.device(), "{block:?} reports the errors {errors:#x}\n");

        hfi.with_port(|port| {
            port.drive_link(hfi, |_| match block {
                ErrorBlock::SendContext(number) => hfi.contexts.restart(chip, number),
                ErrorBlock::SdmaEngine(number) => {
                    hfi.engines.get(number).ok_or(EINVAL)?.restart(chip)
                }
                _ => {
                    // An error that comes back at once must not keep the CPU busy.
                    chip.write(regs.mask, chip.read(regs.mask) & !errors);
                    let frozen = cce::status::FROZEN.get(chip.read(Reg::CceStatus)) != 0;
                    if frozen {
                        hfi.empty_engines()
                    } else {
                        Ok(())
                    }
                }
            })
        });
        hfi.wake_senders();
    }

    /// Clears the vector's sources, which are all in one word, and waits until the chip has.
    fn acknowledge(&self) {
        let (mut word, mut bits) = (0, 0);
        self.vector
            .for_each_source(|source| (word, bits) = (source.word(), bits | source.bit()));
        self.hfi.chip.write(Reg::CceIntClear(word), bits);
        self.hfi.chip.read(Reg::CceIntStatus(word));
    }
}

impl ThreadedHandler for Handler {
    fn handle(&self) -> ThreadedIrqReturn {
        match self.vector {
            Vector::Receive(context) if self.poll(context) => ThreadedIrqReturn::Handled,
            _ => ThreadedIrqReturn::WakeThread,
        }
    }

    fn handle_threaded(&self) -> IrqReturn {
        let (hfi, chip) = (&self.hfi, &self.hfi.chip);
        match self.vector {
            Vector::General => self.handle_errors(),
            Vector::Credits => {
                hfi.contexts.stop_interrupts(chip);
                self.acknowledge();
                hfi.wake(Line::Pio, || true);
            }
            Vector::Sdma => {
                self.acknowledge();
                hfi.wake_for_sdma();
            }
            Vector::Receive(context) => {
                if !(0..THREAD_TURNS).any(|_| self.poll(context)) {
                    // A flood must neither starve the CPU nor hold up the device's removal, so
                    // the thread rests, and then has the chip interrupt again.
                    fsleep(REST);
                    let source = Source::ReceiveAvailable(context);
                    chip.write(Reg::CceIntClear(source.word()), source.bit());
                    chip.write(Reg::CceIntForce(source.word()), source.bit());
                }
            }
        }
        IrqReturn::Handled
    }
}
