// SPDX-License-Identifier: MIT

//! The CSRs and features that are not modelled, and the log of a host's uses of them.

use super::{Adapter, Host};
use rhfi_chip::rxe;
use rhfi_chip::{asic::*, cce::*, dc::*, dc8051::*, rxe::*, sdma::*, txe::*, Reg};

/// A host that walks through the whole BAR gets no more reports than this.
const MAX_REPORTS: usize = 1000;

/// Whether `reg` has a function in the chip that the model lacks. Such a CSR only stores
/// what is written.
fn is_inert(reg: Reg) -> bool {
    // The LCB, the DCC's error details and the MSI-X status are left out as a whole.
    const BLOCKS: [&str; 3] = ["Lcb", "DccErrInfo", "CceMsix"];
    BLOCKS.iter().any(|block| reg.name().starts_with(block))
        || matches!(
            reg.id(),
            CceCounter32::ID
                | CcePcieCtrl::ID
                | CceIntBlocked::ID
                | AsicCfgDrvStr::ID
                | AsicQsfpForce::ID
                | DccCfgReset::ID
                | DccCfgLedCntrl::ID
                | DccErrUncorrectableCnt::ID
                | DccErrFmconfigErrCnt::ID
                | DccPrfXmitCorrectableCnt::ID
                | DccPrfRcvCorrectableCnt::ID
                | DccPrfRxFlowCtrlCnt::ID
                | DccPrfTxFlowCtrlCnt::ID
                | DccPrfRcvFecnCnt::ID
                | DccPrfRcvBecnCnt::ID
                | DccPrfRcvBubbleCnt::ID
                | DccPrfMarkFecnCnt::ID
                | Dc8051Mode::ID
                | Dc8051CsrAccessSel::ID
                | RcvStatus::ID
                | RcvErrInfo::ID
                | RcvPartitionKey::ID
                | SendHighPriorityLimit::ID
                | SendLowPriorityList::ID
                | SendHighPriorityList::ID
                | SendStaticRateControl::ID
                | SendContextSetCtrl::ID
                | SendCmCtrl::ID
                | SendCmTimerCtrl::ID
                | SendCmLocalAuTable::ID
                | SendCmRemoteAuTable::ID
                | SendEgressSendDmaStatus::ID
                | SendEgressErrSource::ID
                | SendDmaPriorityThld::ID
                | SendDmaIdleCnt::ID
                | SendDmaMemory::ID
        )
}

/// Whether `offset` is in a PIO window or in a receive context's user page. What a process does
/// there is no sign that the model lacks something, and must not use up the reports.
pub(super) fn is_mapped_by_processes(offset: usize) -> bool {
    let in_user_pages = RcvHdrTail(0)
        .offset()
        .is_some_and(|first| (first..first + rxe::CONTEXTS * USER_PAGE).contains(&offset));
    in_user_pages || offset >= PIO_BASE
}

impl<H: Host> Adapter<H> {
    /// The CSR at `offset`, if there is one. Reports an access that the model gives no effect.
    pub(super) fn decode(&mut self, offset: usize) -> Option<Reg> {
        let reg = rhfi_chip::decode(offset);
        match reg {
            Some(reg) if is_inert(reg) => self.report_unmodelled(reg.name()),
            Some(_) => {}
            None if is_mapped_by_processes(offset) => {}
            None => self.report_unmodelled(&format!("the register at {offset:#x}")),
        }
        reg
    }

    /// Logs `what` the first time, and lists it in the statistics.
    pub(super) fn report_unmodelled(&mut self, what: &str) {
        let reported = &mut self.stats.unmodelled;
        if reported.len() < MAX_REPORTS && !reported.contains(what) {
            tracing::info!("{}: {what} is not modelled", self.name);
            reported.insert(what.to_owned());
        }
    }
}
