// SPDX-License-Identifier: GPL-2.0

//! The device's `hw_counters`. There are hundreds, so each is read by itself.

use super::{row, Row};
use crate::{
    hw::irq,
    link::state::Link,
    stats::{Count, SwCounter},
};
use kernel::prelude::*;
use rhfi_chip::{
    cce::{CceCounter32, IntCounter},
    dc::*,
    irq::ErrorBlock,
    rxe::RxeCounter,
    sdma::SendDmaDescFetchedCnt,
    Reg,
};

/// What the files of a row show.
#[derive(Clone, Copy)]
enum Source {
    Csr(Reg),
    /// An array of CSRs, from this index on.
    Csrs(fn(usize) -> Reg, usize),
    /// An array of the LCB's CSRs.
    Lcb(fn(usize) -> Reg),
    ErrorBits(ErrorBlock),
    /// The sum of those.
    AllErrors(ErrorBlock),
    SdmaErrors,
    /// The entries of the rcvhdrqs that had an invalid RHF.
    InvalidRhfs,
    Sw(SwCounter),
}

use Source::*;

/// An error that is masked is never counted.
const fn errors(block: ErrorBlock) -> Row<Source> {
    Row {
        names: block.error_names(),
        omitted: irq::ignored_errors(block),
        source: ErrorBits(block),
    }
}

const ROWS: &[Row<Source>] = &[
    row(&[c"RcvOverflow,32"], Csr(RxeCounter::BufferOverflows.reg())),
    row(&[c"RxLenErr,32"], Csr(RxeCounter::LengthErrors.reg())),
    row(&[c"RxShrErr,32"], Csr(RxeCounter::ShortErrors.reg())),
    row(&[c"RxICrcErr,32"], Csr(RxeCounter::IcrcErrors.reg())),
    row(&[c"RxEbpCnt,32"], Csr(RxeCounter::BadPackets.reg())),
    row(&[c"RxCtxEgrS,32"], Csr(RxeCounter::EagerStalls.reg())),
    row(&[c"RxTIDFullEr,32"], Csr(RxeCounter::TidFull.reg())),
    row(&[c"RxTIDInvalid,32"], Csr(RxeCounter::TidInvalid.reg())),
    row(
        &[c"RxTidFLGMs,32"],
        Csr(RxeCounter::FlowGenMismatches.reg()),
    ),
    row(
        &[c"RxTidFLSMs,32"],
        Csr(RxeCounter::FlowSeqMismatches.reg()),
    ),
    row(
        &[c"CcePciTrSt,32", c"CcePioWrSt,32", c"CcePciCrSt,32"],
        Csrs(CceCounter32, 0),
    ),
    row(&[c"CceErrInt,32"], Csr(IntCounter::Error.reg())),
    row(&[c"CceSdmaInt,32"], Csr(IntCounter::Sdma.reg())),
    row(&[c"CceMiscInt,32"], Csr(IntCounter::Misc.reg())),
    row(&[c"CceRcvAvInt,32"], Csr(IntCounter::RcvAvail.reg())),
    row(&[c"CceRcvUrgInt,32"], Csr(IntCounter::RcvUrgent.reg())),
    row(&[c"CceSndCrInt,32"], Csr(IntCounter::SendCredit.reg())),
    row(&[c"DcUnctblErr"], Csr(DccErrUncorrectableCnt)),
    row(&[c"DcRecvErr"], Csr(DccErrPortRcvErrCnt)),
    row(&[c"DcFmCfgErr"], Csr(DccErrFmconfigErrCnt)),
    row(&[c"DcRmtPhyErr"], Csr(DccErrRcvRemotePhyErrCnt)),
    row(&[c"DcDroppedPkt"], Csr(DccErrDroppedPktCnt)),
    row(&[c"DcMcXmitPkts"], Csr(DccPrfXmitMulticastCnt)),
    row(&[c"DcMcRcvPkts"], Csr(DccPrfRcvMulticastCnt)),
    row(&[c"DcXmitCorr"], Csr(DccPrfXmitCorrectableCnt)),
    row(&[c"DcRcvCorrCnt"], Csr(DccPrfRcvCorrectableCnt)),
    row(&[c"DcRxFCntl"], Csr(DccPrfRxFlowCtrlCnt)),
    row(&[c"DcXmitFCntl"], Csr(DccPrfTxFlowCtrlCnt)),
    row(&[c"DcXmitFlits"], Csr(DccPrfXmitDataCnt)),
    row(&[c"DcRcvFlits"], Csr(DccPrfRcvDataCnt)),
    row(&[c"DcXmitPkts"], Csr(DccPrfXmitPktsCnt)),
    row(&[c"DcRcvPkts"], Csr(DccPrfRcvPktsCnt)),
    row(numbered!("DcRxFlitVl" for vl), Csrs(DccPrfVlRcvDataCnt, 0)),
    row(numbered!("DcRxPktVl" for vl), Csrs(DccPrfVlRcvPktsCnt, 0)),
    // In each of these arrays, the port's count comes before those of its VLs.
    row(&[c"DcRcvFcn"], Csrs(DccPrfRcvFecnCnt, 0)),
    row(numbered!("DcRcvFcnVl" for vl), Csrs(DccPrfRcvFecnCnt, 1)),
    row(&[c"DcRcvBcn"], Csrs(DccPrfRcvBecnCnt, 0)),
    row(numbered!("DcRcvBcnVl" for vl), Csrs(DccPrfRcvBecnCnt, 1)),
    row(&[c"DcRcvBbl"], Csrs(DccPrfRcvBubbleCnt, 0)),
    row(numbered!("DcRcvBblVl" for vl), Csrs(DccPrfRcvBubbleCnt, 1)),
    row(&[c"DcMarkFcn"], Csrs(DccPrfMarkFecnCnt, 0)),
    row(numbered!("DcMarkFcnVl" for vl), Csrs(DccPrfMarkFecnCnt, 1)),
    row(
        &[
            c"DcTotCrc",
            c"DcCrcLn0",
            c"DcCrcLn1",
            c"DcCrcLn2",
            c"DcCrcLn3",
            c"DcMultLn",
            c"DcTxReplay",
            c"DcRxReplay",
            c"DcLinkSeqCrc",
            c"DcEsc0",
            c"DcEsc1",
            c"DcEsc0Plus2",
            c"DcReinitPeer",
            c"DcSbe",
            c"DcMiscFlg",
        ],
        Lcb(LcbErrInfoCnt),
    ),
    row(
        &[
            c"DcGoodLTP",
            c"DcAccLTP",
            c"DcPrfRxFlit",
            c"DcPrfTxFlit",
            c"DcPrfClk",
        ],
        Lcb(LcbPrfCnt),
    ),
    row(&[c"DcFltCrdts"], Lcb(|_| LcbPgDbgFlitCrdtsCnt)),
    row(
        &[c"DcPauseComp", c"DcStsTxSbe", c"DcStsTxMbe"],
        Lcb(LcbPgStsCnt),
    ),
    row(&[c"Intr"], Sw(SwCounter::Interrupts)),
    row(&[c"RcvLimit"], Sw(SwCounter::RcvLimit)),
    row(&[c"SeqDrop0"], InvalidRhfs),
    row(&[c"PioWait"], Sw(SwCounter::PioWait)),
    row(&[c"PioDrain"], Sw(SwCounter::PioDrain)),
    row(
        numbered!("SDEDscFdCn" for engine, ",32"),
        Csrs(SendDmaDescFetchedCnt, 0),
    ),
    row(numbered!("SDMAErrCt" for engine, ",32"), SdmaErrors),
    row(&[c"CceErrStatusAggregatedCnt"], AllErrors(ErrorBlock::Cce)),
    errors(ErrorBlock::Cce),
    errors(ErrorBlock::Receive),
    errors(ErrorBlock::Misc),
    errors(ErrorBlock::Pio),
    errors(ErrorBlock::Sdma),
    errors(ErrorBlock::Egress),
    errors(ErrorBlock::Send),
    errors(ErrorBlock::SendContext(0)),
    errors(ErrorBlock::SdmaEngine(0)),
];

/// The names of the files.
pub(crate) const DEVICE_COUNTER_NAMES: &[&CStr] = &Row::names::<{ Row::list(ROWS, &mut []) }>(ROWS);

/// The counter at `index` of [`DEVICE_COUNTER_NAMES`], unless it is out of reach just now.
pub(in crate::link) fn read(link: &mut Link, index: usize) -> Option<u64> {
    let (source, place) = Row::files(ROWS).nth(index)?;
    let (chip, stats) = (&link.engines.chip, &link.counters.stats);
    match source {
        Csr(reg) => chip.read_counter(reg),
        Csrs(array, first) => chip.read_counter(array(first.saturating_add(place))),
        Lcb(array) => link.read_lcb(array(place)),
        ErrorBits(block) => stats.errors.bits(block).get(place).map(Count::get),
        AllErrors(block) => {
            let counts = stats.errors.bits(block).iter().map(Count::get);
            counts.reduce(u64::wrapping_add)
        }
        SdmaErrors => stats.errors.of_engine(place).map(Count::get),
        InvalidRhfs => {
            let contexts = link.engines.rx.contexts().iter();
            contexts
                .map(|it| it.status().invalid)
                .reduce(u64::wrapping_add)
        }
        Sw(counter) => Some(stats[counter].get()),
    }
}
