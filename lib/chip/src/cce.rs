// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The chip control engine: identity, freezing, interrupts and error reporting.

use crate::Reg;

rhfi_bits::fields! {
    /// [`Reg::CceRevision`](crate::Reg::CceRevision).
    revision {
        MINOR: u8 = 7:0;
        /// The part of the minor revision that is 0 on A0 chips and 1 on B0 chips.
        STEPPING: u8 = 7:4;
        MAJOR: u8 = 15:8;
        SOFTWARE: u8 = 31:24;
    }

    /// [`Reg::CceRevision2`](crate::Reg::CceRevision2).
    revision2 {
        /// Which of its ASIC's two HFIs this is.
        HFI_ID: bool = 0;
        /// Zero on silicon; simulators and FPGAs have other codes.
        IMPLEMENTATION: u8 = 15:8;
    }

    /// [`Reg::CceCtrl`](crate::Reg::CceCtrl).
    ctrl {
        FREEZE: bool = 8;
        UNFREEZE: bool = 9;
    }

    /// [`Reg::CceStatus`](crate::Reg::CceStatus).
    status {
        /// A bit for each of the four blocks that freeze.
        FROZEN: u8 = 3:0;
    }

    /// [`Reg::CceDcCtrl`](crate::Reg::CceDcCtrl).
    dc_ctrl {
        RESET: bool = 0;
    }

    /// [`Reg::CceErrStatus`](crate::Reg::CceErrStatus).
    error {
        /// An error on the way to host memory.
        PCIE_TRANSMIT: bool = 28;
    }
}

/// The number of MSI-X vectors.
pub const VECTORS: usize = 256;

/// The number of interrupt sources.
pub const SOURCES: usize = 768;
/// The sources in each status, mask, clear and force register.
pub const SOURCES_PER_WORD: usize = 64;

/// A block that reports errors through status, mask and clear registers of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorBlock {
    /// The chip control engine.
    Cce,
    /// The receive engine.
    Receive,
    /// Firmware authentication.
    Misc,
    /// What the send contexts share.
    Pio,
    /// What the SDMA engines share.
    Sdma,
    /// The way from the transmit engine to the link.
    Egress,
    /// The rest of the transmit engine.
    Send,
    /// One SDMA engine.
    SdmaEngine(usize),
    /// One send context.
    SendContext(usize),
    /// The link layer's common block.
    Dcc,
    /// The link control block.
    Lcb,
    /// The 8051, which also sends its messages this way.
    Dc8051,
}

/// The registers of an [`ErrorBlock`].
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
    /// The block's registers.
    pub const fn regs(self) -> ErrorRegs {
        use Reg::*;
        let (status, mask, clear) = match self {
            Self::Cce => (CceErrStatus, CceErrMask, CceErrClear),
            Self::Receive => (RcvErrStatus, RcvErrMask, RcvErrClear),
            Self::Misc => (MiscErrStatus, MiscErrMask, MiscErrClear),
            Self::Pio => (SendPioErrStatus, SendPioErrMask, SendPioErrClear),
            Self::Sdma => (SendDmaErrStatus, SendDmaErrMask, SendDmaErrClear),
            Self::Egress => (SendEgressErrStatus, SendEgressErrMask, SendEgressErrClear),
            Self::Send => (SendErrStatus, SendErrMask, SendErrClear),
            Self::SdmaEngine(n) => (
                SendDmaEngErrStatus(n),
                SendDmaEngErrMask(n),
                SendDmaEngErrClear(n),
            ),
            Self::SendContext(n) => (
                SendCtxtErrStatus(n),
                SendCtxtErrMask(n),
                SendCtxtErrClear(n),
            ),
            Self::Dcc => (DccErrFlg, DccErrFlgEn, DccErrFlgClr),
            Self::Lcb => (LcbErrFlg, LcbErrEn, LcbErrClr),
            Self::Dc8051 => (Dc8051ErrFlg, Dc8051ErrEn, Dc8051ErrClr),
        };
        ErrorRegs {
            status,
            mask,
            clear,
        }
    }
}

/// A reason to interrupt. Its status bit holds off further interrupts until it is cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A block has an unmasked error.
    Error(ErrorBlock),
    /// An SDMA engine has finished a descriptor that asked for this.
    SdmaDone(usize),
    /// An SDMA engine has finished as many descriptors as its host counted down from.
    SdmaProgress(usize),
    /// An SDMA engine has had nothing to do for a while.
    SdmaIdle(usize),
    /// A receive context has packets.
    ReceiveAvailable(usize),
    /// A send context has returned credits.
    SendCredit(usize),
}

impl Source {
    /// The source's number, which is also its byte in [`Reg::CceIntMap`].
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
            Self::Error(ErrorBlock::Dcc) => (248, 0),
            Self::Error(ErrorBlock::Lcb) => (249, 0),
            Self::Error(ErrorBlock::Dc8051) => (250, 0),
            Self::ReceiveAvailable(context) => (256, context),
            Self::SendCredit(context) => (576, context),
        };
        first.saturating_add(index)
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
