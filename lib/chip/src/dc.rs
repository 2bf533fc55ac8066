// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The link layer (DC): its common block (DCC) and its link control block (LCB).

use crate::{reg::registers, Reg, REG_SIZE};
use rhfi_wire::Lid;

registers! {
    /// Holds parts of the link layer in reset.
    DccCfgReset @ 0x60_0000 {
        LCB: bool = 0;
        /// The transmit flit processing engine.
        TX_FPE: bool = 1;
        /// The receive flit processing engine.
        RX_FPE: bool = 2;
        /// No reset, but the clock of the back channel. It is set while the link layer runs.
        ENABLE_CCLK_BCC: bool = 4;
    }

    /// The port's MTU and logical state.
    DccCfgPortConfig @ 0x60_0008 {
        /// An [`OpaMtu`](rhfi_wire::OpaMtu).
        MTU_CAP: u8 = 34:32;
        /// A [`PortState`](rhfi_wire::PortState). The host may write Armed and Active.
        LINK_STATE: u8 = 50:48;
    }

    /// The DLIDs that the port accepts.
    DccCfgPortConfig1 @ 0x60_0010 {
        TARGET_DLID: Lid = 15:0;
        /// The bits to compare, which are those above the LMC.
        DLID_MASK: u16 = 31:16;
    }

    /// The SC-to-VLnt table, with [`SC_VL_ENTRY_BITS`] for each SC.
    DccCfgScVlTable @ 0x60_0028 [2; 8];

    /// The port's LED.
    DccCfgLedCntrl @ 0x60_0040 {
        /// All ones is steady light.
        SW_BLINK_RATE: u8 = 3:0;
        /// Takes the LED over from the link layer.
        LED_CNTRL: bool = 4;
    }

    DccErrFlg @ 0x60_0050;
    DccErrFlgEn @ 0x60_0058;
    DccErrFlgClr @ 0x60_0060;
    DccErrInfoPortRcv @ 0x60_0078;
    DccErrInfoPortRcvHdr @ 0x60_0080 [2; 8];
    DccErrInfoFmconfig @ 0x60_0090;
    DccErrInfoUncorrectable @ 0x60_0098;
    DccErrUncorrectableCnt @ 0x60_0100;
    DccErrPortRcvErrCnt @ 0x60_0108;
    DccErrFmconfigErrCnt @ 0x60_0110;
    DccErrRcvRemotePhyErrCnt @ 0x60_0118;
    DccErrDroppedPktCnt @ 0x60_0120;
    DccPrfXmitMulticastCnt @ 0x60_0128;
    DccPrfRcvMulticastCnt @ 0x60_0130;
    DccPrfXmitCorrectableCnt @ 0x60_0138;
    DccPrfRcvCorrectableCnt @ 0x60_0140;
    DccPrfRxFlowCtrlCnt @ 0x60_0180;
    DccPrfTxFlowCtrlCnt @ 0x60_0188;
    DccPrfXmitDataCnt @ 0x60_0190;
    DccPrfRcvDataCnt @ 0x60_0198;
    DccPrfXmitPktsCnt @ 0x60_01a0;
    DccPrfRcvPktsCnt @ 0x60_01a8;
    DccPrfVlRcvDataCnt @ 0x60_01b0 [9; 8];
    DccPrfVlRcvPktsCnt @ 0x60_01f8 [9; 8];
    DccPrfRcvFecnCnt @ 0x60_0240 [10; 8];
    DccPrfRcvBecnCnt @ 0x60_0290 [10; 8];
    DccPrfRcvBubbleCnt @ 0x60_02e0 [10; 8];
    DccPrfMarkFecnCnt @ 0x60_0330 [10; 8];
    LcbCfgRun @ 0x60_1000;
    LcbCfgTxFifosReset @ 0x60_1008;
    LcbCfgTxFifosRadr @ 0x60_1010;
    LcbCfgRxFifosRadr @ 0x60_1018;
    LcbCfgIgnoreLostRclk @ 0x60_1020;
    LcbCfgReinitAsSlave @ 0x60_1030;
    LcbCfgCntForSkipStall @ 0x60_1040;

    /// Takes a [`CrcMode`].
    LcbCfgCrcMode @ 0x60_1058;

    LcbCfgLnDclk @ 0x60_1060;
    LcbCfgLoopback @ 0x60_10f8;
    LcbCfgLaneWidth @ 0x60_1100;
    LcbCfgClkCntr @ 0x60_1110;
    LcbCfgLinkKillEn @ 0x60_1120;
    LcbCfgAllowLinkUp @ 0x60_1128;
    LcbErrFlg @ 0x60_1300;
    LcbErrClr @ 0x60_1308;
    LcbErrEn @ 0x60_1310;
    LcbErrInfoCnt @ 0x60_1320 [15; 8];
    LcbPrfCnt @ 0x60_1400 [5; 8];
    LcbStsLinkTransferActive @ 0x60_1468;
    LcbStsRoundTripLtpCnt @ 0x60_14b0;
    LcbPgDbgFlitCrdtsCnt @ 0x60_1580;
    LcbPgStsCnt @ 0x60_15f8 [3; 8];
}

/// The number by which the 8051's commands know a CSR of the LCB.
pub fn lcb_number(reg: Reg) -> Option<usize> {
    Some(reg.offset()?.checked_sub(LcbCfgRun.offset()?)? / REG_SIZE)
}

/// The CSR that has this [`lcb_number`].
pub fn lcb_csr(number: usize) -> Option<Reg> {
    let offset = number
        .checked_mul(REG_SIZE)?
        .checked_add(LcbCfgRun.offset()?)?;
    crate::decode(offset).filter(|_| Some(offset) < crate::dc8051::Dc8051RamAccessSetup.offset())
}

/// The value of `LcbCfgLoopback` that loops the LCB back on itself.
pub const LCB_LOOPBACK: u64 = 2;

/// The width of an entry of `DccCfgScVlTable`.
pub const SC_VL_ENTRY_BITS: u32 = 4;

rhfi_bits::codes! {
    /// The CRC that protects each link transfer packet (LTP).
    pub enum CrcMode: u64 {
        Bits16 = 0,
        Bits14 = 1,
        Bits48 = 2,
    }
}
