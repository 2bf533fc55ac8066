// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The chip control engine (CCE): the revision, the SPC freeze and the interrupt registers.

use crate::{reg::registers, Reg};

registers! {
    /// The chip's revision.
    CceRevision @ 0x0 {
        MINOR: u8 = 7:0;
        /// The part of the minor revision that is 0 on A0 chips and 1 on B0 chips.
        STEPPING: u8 = 7:4;
        MAJOR: u8 = 15:8;
        SW: u8 = 31:24;
    }

    /// The chip's place in its ASIC, and its implementation.
    CceRevision2 @ 0x8 {
        /// Set in the second of the ASIC's two HFIs.
        HFI_ID: bool = 0;
        /// Zero on silicon; simulators and FPGAs have other codes.
        IMPL_CODE: u8 = 15:8;
    }

    /// Freezes the transmit and receive engines, which discards their packets, or unfreezes them.
    CceCtrl @ 0x10 {
        SPC_FREEZE: bool = 8;
        SPC_UNFREEZE: bool = 9;
    }

    /// The progress of a freeze.
    CceStatus @ 0x18 {
        /// A bit for each of the four blocks that freeze.
        FROZE: u8 = 3:0;
    }

    CceScratch @ 0x20 [4; 8];

    /// The CCE's own errors.
    CceErrStatus @ 0x40 {
        /// A DMA write to host memory has failed.
        PCIE_TRANSMIT: bool = 28;
        INT_MAP_UNC: bool = 39;
    }

    CceErrMask @ 0x48;
    CceErrClear @ 0x50;
    CceCounter32 @ 0x60 [3; 8];

    /// Holds the link layer (DC) in reset.
    CceDcCtrl @ 0xb8 {
        DC_RESET: bool = 0;
    }

    /// The PCIe transmitter's settings.
    CcePcieCtrl @ 0xc0 {
        /// The bundling of the physical lanes and their delay.
        LANE_BUNDLE_DELAY: u8 = 5:0;
        /// The transmit margin at 8 GT/s, and whether it applies.
        XMT_MARGIN: u8 = 11:8;
        /// The transmit margin at 2.5 and 5 GT/s, and whether it applies.
        XMT_MARGIN_GEN1_GEN2: u8 = 15:12;
    }

    CceMsixIntGranted @ 0x11_0200;
    CceMsixVecClrWithoutInt @ 0x11_0400;

    /// A byte for each [`IrqSource`](crate::irq::IrqSource), which holds its MSI-X vector.
    CceIntMap @ 0x11_0500 [96; 8];

    CceIntStatus @ 0x11_0800 [12; 8];
    CceIntMask @ 0x11_0900 [12; 8];
    CceIntClear @ 0x11_0a00 [12; 8];
    CceIntForce @ 0x11_0b00 [12; 8];
    CceIntBlocked @ 0x11_0c00 [12; 8];

    /// See [`IntCounter`].
    CceIntCounter32 @ 0x11_0d00 [6; 8];
}

/// The kinds of interrupt that the chip counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntCounter {
    /// Errors, other than the link layer's.
    Error = 0,
    /// Those of SDMA engines.
    Sdma = 1,
    /// Those of the link layer and of the board.
    Misc = 2,
    /// A receive context has entries in its rcvhdrq.
    RcvAvail = 3,
    /// A receive context has had a KDETH packet that asks for an interrupt.
    RcvUrgent = 4,
    /// A send context has returned PIO credits.
    SendCredit = 5,
}

impl IntCounter {
    /// The register that holds the count.
    pub const fn reg(self) -> Reg {
        CceIntCounter32(self as usize)
    }
}
