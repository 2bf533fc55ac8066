// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Interrupt sources, and the blocks whose errors raise them.

use crate::{cce::*, dc::*, dc8051::*, misc::*, rxe::*, sdma::*, txe::*, Reg};

/// The number of MSI-X vectors.
pub const VECTORS: usize = 256;

/// The number of interrupt sources.
pub const SOURCES: usize = 768;
/// The sources in each of `CceIntStatus`, `CceIntMask`, `CceIntClear` and `CceIntForce`.
pub const SOURCES_PER_WORD: usize = 64;

/// A block that reports errors through status, mask and clear registers of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorBlock {
    /// The chip control engine.
    Cce,
    /// The receive engine (RXE).
    Receive,
    /// Firmware authentication.
    Misc,
    /// The PIO logic that all send contexts share.
    Pio,
    /// The logic that all SDMA engines share.
    Sdma,
    /// The egress from the transmit engine to the link.
    Egress,
    /// The rest of the transmit engine (TXE).
    Send,
    /// One SDMA engine.
    SdmaEngine(usize),
    /// One send context.
    SendContext(usize),
    /// The link layer's common block.
    Dcc,
    /// The link control block.
    Lcb,
    /// The 8051, which also announces its host messages as an error.
    Dc8051,
}

/// The registers of an [`ErrorBlock`]. They are untyped, since each block has its own errors.
#[derive(Clone, Copy, Debug)]
pub struct ErrorRegs {
    /// The errors that have occurred.
    pub status: Reg,
    /// The errors that raise the block's interrupt.
    pub mask: Reg,
    /// Writing a bit clears it in the status.
    pub clear: Reg,
}

impl ErrorBlock {
    /// The errors with which the chip starts an SPC freeze by itself: hfi1's `ALL_*_FREEZE_ERR`.
    pub const fn freezing_errors(self) -> u64 {
        match self {
            Self::Receive => 0x9eab_f7bf_ffeb_b540,
            Self::Pio => 0xf_3fed_9ffe,
            Self::Sdma => 0x7,
            Self::Egress => 0x3ff_0000_e988,
            _ => 0,
        }
    }

    /// The block's registers.
    pub const fn regs(self) -> ErrorRegs {
        let (status, mask, clear) = match self {
            Self::Cce => (CceErrStatus.untyped(), CceErrMask, CceErrClear),
            Self::Receive => (RcvErrStatus.untyped(), RcvErrMask, RcvErrClear),
            Self::Misc => (MiscErrStatus.untyped(), MiscErrMask, MiscErrClear.untyped()),
            Self::Pio => (SendPioErrStatus.untyped(), SendPioErrMask, SendPioErrClear),
            Self::Sdma => (SendDmaErrStatus, SendDmaErrMask, SendDmaErrClear),
            Self::Egress => (
                SendEgressErrStatus.untyped(),
                SendEgressErrMask,
                SendEgressErrClear,
            ),
            Self::Send => (SendErrStatus, SendErrMask, SendErrClear),
            Self::SdmaEngine(n) => (
                SendDmaEngErrStatus(n).untyped(),
                SendDmaEngErrMask(n),
                SendDmaEngErrClear(n),
            ),
            Self::SendContext(n) => (
                SendCtxtErrStatus(n).untyped(),
                SendCtxtErrMask(n),
                SendCtxtErrClear(n),
            ),
            Self::Dcc => (DccErrFlg, DccErrFlgEn, DccErrFlgClr),
            Self::Lcb => (LcbErrFlg, LcbErrEn, LcbErrClr),
            Self::Dc8051 => (Dc8051ErrFlg.untyped(), Dc8051ErrEn, Dc8051ErrClr.untyped()),
        };
        ErrorRegs {
            status,
            mask,
            clear,
        }
    }
}

/// An interrupt source. Its bit in `CceIntStatus` holds off further interrupts until it is cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IrqSource {
    /// A block has an unmasked error.
    Error(ErrorBlock),
    /// An SDMA engine has finished a descriptor with [`DescQw1::INT_REQ`].
    SdmaDone(usize),
    /// An SDMA engine has finished as many descriptors as its `SendDmaDescCnt` asked for.
    SdmaProgress(usize),
    /// An SDMA engine has been idle for its `SendDmaReloadCnt`.
    SdmaIdle(usize),
    /// A pin of this HFI's QSFP cage has set an unmasked bit of `AsicQsfpStatus`.
    Qsfp(usize),
    /// The ASIC has reached its critical temperature.
    TempCritical,
    /// A receive context has entries in its rcvhdrq.
    RcvAvail(usize),
    /// A receive context has had a KDETH packet that asks for an interrupt.
    RcvUrgent(usize),
    /// A send context has returned PIO credits.
    SendCredit(usize),
}

impl IrqSource {
    /// The source's number, which is also its byte in `CceIntMap`.
    pub const fn number(self) -> usize {
        let (first, index): (usize, usize) = match self {
            Self::Error(ErrorBlock::Cce) => (0, 0),
            Self::Error(ErrorBlock::Receive) => (1, 0),
            Self::Error(ErrorBlock::Misc) => (2, 0),
            Self::Error(ErrorBlock::Pio) => (4, 0),
            Self::Error(ErrorBlock::Sdma) => (5, 0),
            Self::Error(ErrorBlock::Egress) => (6, 0),
            Self::Error(ErrorBlock::Send) => (7, 0),
            Self::Error(ErrorBlock::SdmaEngine(engine)) => (16, engine),
            Self::Error(ErrorBlock::SendContext(context)) => (32, context),
            Self::SdmaDone(engine) => (192, engine),
            Self::SdmaProgress(engine) => (208, engine),
            Self::SdmaIdle(engine) => (224, engine),
            Self::Qsfp(hfi) => (242, hfi),
            Self::TempCritical => (244, 0),
            Self::Error(ErrorBlock::Dcc) => (248, 0),
            Self::Error(ErrorBlock::Lcb) => (249, 0),
            Self::Error(ErrorBlock::Dc8051) => (250, 0),
            Self::RcvAvail(context) => (256, context),
            Self::RcvUrgent(context) => (416, context),
            Self::SendCredit(context) => (576, context),
        };
        first.saturating_add(index)
    }

    /// The counter of the source's interrupts.
    pub const fn counter(self) -> IntCounter {
        match self {
            Self::Error(ErrorBlock::Dcc | ErrorBlock::Lcb | ErrorBlock::Dc8051)
            | Self::Qsfp(_)
            | Self::TempCritical => IntCounter::Misc,
            Self::Error(_) => IntCounter::Error,
            Self::SdmaDone(_) | Self::SdmaProgress(_) | Self::SdmaIdle(_) => IntCounter::Sdma,
            Self::RcvAvail(_) => IntCounter::RcvAvail,
            Self::RcvUrgent(_) => IntCounter::RcvUrgent,
            Self::SendCredit(_) => IntCounter::SendCredit,
        }
    }

    /// The index of the source's status, mask, clear and force registers.
    pub const fn word(self) -> usize {
        self.number() / SOURCES_PER_WORD
    }

    /// The source's bit in those registers.
    pub const fn bit(self) -> u64 {
        1 << (self.number() % SOURCES_PER_WORD)
    }
}
