// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The register map.

use crate::REG_SIZE;

/// Declares [`Reg`]. An array is followed by its length and the bytes between its elements.
macro_rules! registers {
    ($($name:ident @ $base:literal $([$len:literal; $stride:literal])?,)*) => {
        /// A 64-bit register of BAR 0. An element of an array carries its index.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Reg {$(
            #[doc = concat!("At ", stringify!($base), $(", ", $len, " of them",)? ".")]
            $name $((registers!(@with $len usize)))?,
        )*}

        impl Reg {
            /// Where the register is in BAR 0, or `None` if its index is out of range.
            #[inline]
            pub const fn offset(self) -> Option<usize> {
                match self {$(
                    Self::$name $((registers!(@with $len index)))? => {
                        $(if index >= $len {
                            return None;
                        })?
                        Some(($base as usize) $(.wrapping_add(index.wrapping_mul($stride)))?)
                    }
                )*}
            }

            /// The name of the register, or of its array.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$name { .. } => stringify!($name),)*
                }
            }

            /// The register at `offset`.
            pub fn decode(offset: usize) -> Option<Self> {
                $(registers!(@decode offset $name $base $($len $stride)?);)*
                None
            }
        }
    };
    (@with $len:literal $token:tt) => { $token };
    (@decode $offset:ident $name:ident $base:literal) => {
        if $offset == $base {
            return Some(Self::$name);
        }
    };
    (@decode $offset:ident $name:ident $base:literal $len:literal $stride:literal) => {
        let distance = $offset.wrapping_sub($base);
        if distance < $len * $stride && distance % $stride == 0 {
            return Some(Self::$name(distance / $stride));
        }
    };
}

registers! {
    // The chip control engine (CCE).
    CceRevision @ 0x0,
    CceRevision2 @ 0x8,
    CceCtrl @ 0x10,
    CceStatus @ 0x18,
    CceScratch @ 0x20 [4; 8],
    CceErrStatus @ 0x40,
    CceErrMask @ 0x48,
    CceErrClear @ 0x50,
    CceCounter32 @ 0x60 [3; 8],
    CceDcCtrl @ 0xb8,
    CcePcieCtrl @ 0xc0,
    CceMsixIntGranted @ 0x11_0200,
    CceMsixVecClrWithoutInt @ 0x11_0400,
    CceIntMap @ 0x11_0500 [96; 8],
    CceIntStatus @ 0x11_0800 [12; 8],
    CceIntMask @ 0x11_0900 [12; 8],
    CceIntClear @ 0x11_0a00 [12; 8],
    CceIntForce @ 0x11_0b00 [12; 8],
    CceIntBlocked @ 0x11_0c00 [12; 8],
    CceIntCounter32 @ 0x11_0d00 [6; 8],

    // What the two HFIs of an ASIC share.
    AsicCfgSbusRequest @ 0x40_0000,
    AsicCfgSbusExecute @ 0x40_0008,
    AsicStsSbusResult @ 0x40_0010,
    AsicStsSbusCounters @ 0x40_0018,
    AsicCfgScratch @ 0x40_0020 [4; 8],
    AsicCfgMutex @ 0x40_0040,
    AsicCfgDrvStr @ 0x40_0048,
    AsicCfgThermPollEn @ 0x40_0050,
    AsicStsTherm @ 0x40_0058,
    AsicPcieSdHostCmd @ 0x40_0100,
    AsicPcieSdHostStatus @ 0x40_0108,
    AsicPcieSdIntrptList @ 0x40_0180 [16; 8],
    AsicQsfpIn @ 0x40_0240 [2; 0x40],
    AsicQsfpOe @ 0x40_0248 [2; 0x40],
    AsicQsfpInvert @ 0x40_0250 [2; 0x40],
    AsicQsfpOut @ 0x40_0258 [2; 0x40],
    AsicQsfpMask @ 0x40_0260 [2; 0x40],
    AsicQsfpStatus @ 0x40_0268 [2; 0x40],
    AsicQsfpClear @ 0x40_0270 [2; 0x40],
    AsicQsfpForce @ 0x40_0278 [2; 0x40],
    AsicEepCtlStat @ 0x40_0300,
    AsicEepAddrCmd @ 0x40_0308,
    AsicEepData @ 0x40_0310,

    // Firmware authentication.
    MiscCfgRsaR2 @ 0x50_0000 [32; 8],
    MiscCfgRsaSignature @ 0x50_0200 [32; 8],
    MiscCfgRsaModulus @ 0x50_0400 [32; 8],
    MiscCfgShaPreload @ 0x50_0a00,
    MiscCfgRsaCmd @ 0x50_0a08,
    MiscCfgRsaMu @ 0x50_0a10,
    MiscCfgFwCtrl @ 0x50_1000,
    MiscErrStatus @ 0x50_2000,
    MiscErrMask @ 0x50_2008,
    MiscErrClear @ 0x50_2010,

    // The link layer (DC): its common block, link control block and 8051 controller.
    DccCfgReset @ 0x60_0000,
    DccCfgPortConfig @ 0x60_0008,
    DccCfgPortConfig1 @ 0x60_0010,
    DccCfgScVlTable @ 0x60_0028 [2; 8],
    DccCfgLedCntrl @ 0x60_0040,
    DccErrFlg @ 0x60_0050,
    DccErrFlgEn @ 0x60_0058,
    DccErrFlgClr @ 0x60_0060,
    DccErrInfoPortRcv @ 0x60_0078,
    DccErrInfoPortRcvHdr @ 0x60_0080 [2; 8],
    DccErrInfoFmconfig @ 0x60_0090,
    DccErrInfoUncorrectable @ 0x60_0098,
    DccErrUncorrectableCnt @ 0x60_0100,
    DccErrPortRcvErrCnt @ 0x60_0108,
    DccErrFmconfigErrCnt @ 0x60_0110,
    DccErrRcvRemotePhyErrCnt @ 0x60_0118,
    DccErrDroppedPktCnt @ 0x60_0120,
    DccPrfXmitMulticastCnt @ 0x60_0128,
    DccPrfRcvMulticastCnt @ 0x60_0130,
    DccPrfXmitCorrectableCnt @ 0x60_0138,
    DccPrfRcvCorrectableCnt @ 0x60_0140,
    DccPrfRxFlowCtrlCnt @ 0x60_0180,
    DccPrfTxFlowCtrlCnt @ 0x60_0188,
    DccPrfXmitDataCnt @ 0x60_0190,
    DccPrfRcvDataCnt @ 0x60_0198,
    DccPrfXmitPktsCnt @ 0x60_01a0,
    DccPrfRcvPktsCnt @ 0x60_01a8,
    DccPrfVlRcvDataCnt @ 0x60_01b0 [9; 8],
    DccPrfVlRcvPktsCnt @ 0x60_01f8 [9; 8],
    DccPrfRcvFecnCnt @ 0x60_0240 [10; 8],
    DccPrfRcvBecnCnt @ 0x60_0290 [10; 8],
    DccPrfRcvBubbleCnt @ 0x60_02e0 [10; 8],
    DccPrfMarkFecnCnt @ 0x60_0330 [10; 8],
    LcbCfgRun @ 0x60_1000,
    LcbCfgTxFifosReset @ 0x60_1008,
    LcbCfgTxFifosRadr @ 0x60_1010,
    LcbCfgRxFifosRadr @ 0x60_1018,
    LcbCfgIgnoreLostRclk @ 0x60_1020,
    LcbCfgReinitAsSlave @ 0x60_1030,
    LcbCfgCntForSkipStall @ 0x60_1040,
    LcbCfgCrcMode @ 0x60_1058,
    LcbCfgLnDclk @ 0x60_1060,
    LcbCfgLoopback @ 0x60_10f8,
    LcbCfgLaneWidth @ 0x60_1100,
    LcbCfgClkCntr @ 0x60_1110,
    LcbCfgLinkKillEn @ 0x60_1120,
    LcbCfgAllowLinkUp @ 0x60_1128,
    LcbErrFlg @ 0x60_1300,
    LcbErrClr @ 0x60_1308,
    LcbErrEn @ 0x60_1310,
    LcbErrInfoCnt @ 0x60_1320 [15; 8],
    LcbPrfCnt @ 0x60_1400 [5; 8],
    LcbStsLinkTransferActive @ 0x60_1468,
    LcbStsRoundTripLtpCnt @ 0x60_14b0,
    LcbPgDbgFlitCrdtsCnt @ 0x60_1580,
    LcbPgStsCnt @ 0x60_15f8 [3; 8],
    Dc8051RamAccessSetup @ 0x60_2000,
    Dc8051RamAccessCtrl @ 0x60_2008,
    Dc8051RamAccessWrData @ 0x60_2010,
    Dc8051RamAccessStatus @ 0x60_2018,
    Dc8051RamAccessRdData @ 0x60_2020,
    Dc8051HostCmd0 @ 0x60_2028,
    Dc8051HostCmd1 @ 0x60_2030,
    Dc8051LocalGuid @ 0x60_2038,
    Dc8051RemoteGuid @ 0x60_2040,
    Dc8051RemoteNodeType @ 0x60_2048,
    Dc8051LocalFmSecurity @ 0x60_2050,
    Dc8051RemoteFmSecurity @ 0x60_2058,
    Dc8051CurState @ 0x60_2060,
    Dc8051Rst @ 0x60_2068,
    Dc8051Mode @ 0x60_2070,
    Dc8051ErrInfo @ 0x60_20d8,
    Dc8051ErrFlg @ 0x60_20e0,
    Dc8051ErrClr @ 0x60_20e8,
    Dc8051ErrEn @ 0x60_20f0,
    Dc8051CsrAccessSel @ 0x60_2110,
    Dc8051ExtDev0 @ 0x60_2118,
    Dc8051ExtDev1 @ 0x60_2120,
    Dc8051RemotePortNo @ 0x60_2130,

    // The receive engine (RXE).
    RcvCtrl @ 0x100_0000,
    RcvStatus @ 0x100_0008,
    RcvContexts @ 0x100_0010,
    RcvArrayCnt @ 0x100_0018,
    RcvBthQp @ 0x100_0028,
    RcvMulticast @ 0x100_0030,
    RcvBypass @ 0x100_0038,
    RcvVl15 @ 0x100_0048,
    RcvErrInfo @ 0x100_0050,
    RcvErrStatus @ 0x100_0060,
    RcvErrMask @ 0x100_0068,
    RcvErrClear @ 0x100_0070,
    RcvQpMapTable @ 0x100_0100 [32; 8],
    RcvPartitionKey @ 0x100_0200 [4; 8],
    RcvCounter32 @ 0x100_0400 [24; 8],
    RcvCounter64 @ 0x100_0500 [2; 8],
    RcvRsmCfg @ 0x100_0600 [4; 8],
    RcvRsmSelect @ 0x100_0700 [4; 8],
    RcvRsmMatch @ 0x100_0800 [4; 8],
    RcvRsmMapTable @ 0x100_0900 [32; 8],
    RcvCtxtCtrl @ 0x110_0000 [160; 0x100],
    RcvCtxtStatus @ 0x110_0008 [160; 0x100],
    RcvEgrCtrl @ 0x110_0010 [160; 0x100],
    RcvTidCtrl @ 0x110_0018 [160; 0x100],
    RcvKeyCtrl @ 0x110_0020 [160; 0x100],
    RcvHdrAddr @ 0x110_0028 [160; 0x100],
    RcvHdrCnt @ 0x110_0030 [160; 0x100],
    RcvHdrEntSize @ 0x110_0038 [160; 0x100],
    RcvHdrSize @ 0x110_0040 [160; 0x100],
    RcvHdrTailAddr @ 0x110_0048 [160; 0x100],
    RcvAvailTimeOut @ 0x110_0050 [160; 0x100],
    RcvHdrOvflCnt @ 0x110_0058 [160; 0x100],
    RcvArray @ 0x120_0000 [65536; 8],
    RcvHdrTail @ 0x130_0000 [160; 0x1000],
    RcvHdrHead @ 0x130_0008 [160; 0x1000],
    RcvEgrIndexHead @ 0x130_0018 [160; 0x1000],
    RcvTidFlowTable @ 0x130_0800 [160; 0x1000],

    // The transmit engine (TXE).
    SendCtrl @ 0x180_0000,
    SendContexts @ 0x180_0010,
    SendDmaEngines @ 0x180_0018,
    SendPioMemSize @ 0x180_0020,
    SendDmaMemSize @ 0x180_0028,
    SendHighPriorityLimit @ 0x180_0030,
    SendPioInitCtxt @ 0x180_0038,
    SendPioErrStatus @ 0x180_0040,
    SendPioErrMask @ 0x180_0048,
    SendPioErrClear @ 0x180_0050,
    SendDmaErrStatus @ 0x180_0060,
    SendDmaErrMask @ 0x180_0068,
    SendDmaErrClear @ 0x180_0070,
    SendEgressErrStatus @ 0x180_0080,
    SendEgressErrMask @ 0x180_0088,
    SendEgressErrClear @ 0x180_0090,
    SendBthQp @ 0x180_00a0,
    SendStaticRateControl @ 0x180_00a8,
    SendSc2Vlt @ 0x180_00b0 [4; 8],
    SendLenCheck @ 0x180_00d0 [2; 8],
    SendErrStatus @ 0x180_00e0,
    SendErrMask @ 0x180_00e8,
    SendErrClear @ 0x180_00f0,
    SendLowPriorityList @ 0x180_0100 [16; 8],
    SendHighPriorityList @ 0x180_0180 [16; 8],
    SendContextSetCtrl @ 0x180_0200 [20; 8],
    SendCounter32 @ 0x180_0300 [7; 8],
    SendCounter64 @ 0x180_0400 [30; 8],
    SendCmCtrl @ 0x180_0500,
    SendCmGlobalCredit @ 0x180_0508,
    SendCmCreditUsedStatus @ 0x180_0510,
    SendCmTimerCtrl @ 0x180_0518,
    SendCmLocalAuTable @ 0x180_0520 [2; 8],
    SendCmRemoteAuTable @ 0x180_0530 [2; 8],
    SendCmCreditVl @ 0x180_0600 [16; 8],
    SendEgressCtxtStatus @ 0x180_0800 [160; 8],
    SendEgressSendDmaStatus @ 0x180_0e00 [16; 8],
    SendEgressErrInfo @ 0x180_0f00,
    SendEgressErrSource @ 0x180_0f08,
    SendCtxtCtrl @ 0x190_0000 [160; 0x100],
    SendCtxtStatus @ 0x190_0008 [160; 0x100],
    SendCtxtCreditCtrl @ 0x190_0010 [160; 0x100],
    SendCtxtCreditStatus @ 0x190_0018 [160; 0x100],
    SendCtxtCreditReturnAddr @ 0x190_0020 [160; 0x100],
    SendCtxtCreditForce @ 0x190_0028 [160; 0x100],
    SendCtxtErrStatus @ 0x190_0040 [160; 0x100],
    SendCtxtErrMask @ 0x190_0048 [160; 0x100],
    SendCtxtErrClear @ 0x190_0050 [160; 0x100],
    SendCtxtCheckEnable @ 0x190_0080 [160; 0x100],
    SendCtxtCheckVl @ 0x190_0088 [160; 0x100],
    SendCtxtCheckJobKey @ 0x190_0090 [160; 0x100],
    SendCtxtCheckPartitionKey @ 0x190_0098 [160; 0x100],
    SendCtxtCheckSlid @ 0x190_00a0 [160; 0x100],
    SendCtxtCheckOpcode @ 0x190_00a8 [160; 0x100],
    SendDmaCtrl @ 0x1a0_0000 [16; 0x100],
    SendDmaStatus @ 0x1a0_0008 [16; 0x100],
    SendDmaBaseAddr @ 0x1a0_0010 [16; 0x100],
    SendDmaLenGen @ 0x1a0_0018 [16; 0x100],
    SendDmaTail @ 0x1a0_0020 [16; 0x100],
    SendDmaHead @ 0x1a0_0028 [16; 0x100],
    SendDmaHeadAddr @ 0x1a0_0030 [16; 0x100],
    SendDmaPriorityThld @ 0x1a0_0038 [16; 0x100],
    SendDmaIdleCnt @ 0x1a0_0040 [16; 0x100],
    SendDmaReloadCnt @ 0x1a0_0048 [16; 0x100],
    SendDmaDescCnt @ 0x1a0_0050 [16; 0x100],
    SendDmaDescFetchedCnt @ 0x1a0_0058 [16; 0x100],
    SendDmaEngErrStatus @ 0x1a0_0060 [16; 0x100],
    SendDmaEngErrMask @ 0x1a0_0068 [16; 0x100],
    SendDmaEngErrClear @ 0x1a0_0070 [16; 0x100],
    SendDmaCheckEnable @ 0x1a0_0080 [16; 0x100],
    SendDmaCheckVl @ 0x1a0_0088 [16; 0x100],
    SendDmaCheckJobKey @ 0x1a0_0090 [16; 0x100],
    SendDmaCheckPartitionKey @ 0x1a0_0098 [16; 0x100],
    SendDmaCheckSlid @ 0x1a0_00a0 [16; 0x100],
    SendDmaCheckOpcode @ 0x1a0_00a8 [16; 0x100],
    SendDmaMemory @ 0x1a0_00b0 [16; 0x100],
}

impl Reg {
    /// The element of `array` that holds byte `index` of a table of bytes, and the byte's shift.
    pub fn byte_of(array: fn(usize) -> Self, index: usize) -> (Self, u32) {
        (
            array(index / REG_SIZE),
            ((index % REG_SIZE) as u32).wrapping_mul(u8::BITS),
        )
    }
}
