// SPDX-License-Identifier: MIT

//! BAR 0: which block answers a read of each CSR, and which acts on a write.
//!
//! This is the one place where a CSR's raw bits take their type, or lose it.

use super::{asic, unmodelled::is_mapped_by_processes, Adapter, Host};
use rhfi_chip::{cce::*, dc::*, dc8051::*, misc::*, rxe::*, sdma::*, txe::*};
use rhfi_chip::{rxe, txe, Reg, REG_SIZE};

/// The entries of `RcvArray`. The real chip has more; drivers read the number.
pub(super) const RCV_ARRAY_ENTRIES: usize = 8192;
pub(super) const PIO_MEM_SIZE: usize = 1 << 20;
const SDMA_MEM_SIZE: u64 = 392 << 10;

/// The revision of a B0 chip.
fn revision() -> CceRevision {
    CceRevision::SW.put(3) | CceRevision::MAJOR.put(7) | CceRevision::STEPPING.put(1)
}

impl<H: Host> Adapter<H> {
    /// Reads from BAR 0. A read that spans two CSRs gives all ones.
    pub fn read_bar(&mut self, offset: usize, data: &mut [u8]) {
        self.stats.mmio_reads += 1;
        let within = offset % REG_SIZE;
        if !self.allow_access() || within + data.len() > REG_SIZE {
            return data.fill(u8::MAX);
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.bar(offset - within, None);
        }
        let value = self
            .decode(offset - within)
            .map_or(0, |reg| self.read_csr(reg));
        data.copy_from_slice(&value.to_le_bytes()[within..][..data.len()]);
    }

    /// Writes to BAR 0. The chip takes only aligned 64-bit writes.
    pub fn write_bar(&mut self, offset: usize, data: &[u8]) {
        self.stats.mmio_writes += 1;
        if !self.allow_access() {
            return;
        }
        let word = data.try_into().ok().filter(|_| offset % REG_SIZE == 0);
        let word = word.map(u64::from_le_bytes);
        if let Some(recorder) = &mut self.recorder {
            recorder.bar(offset, word);
        }
        match (word, offset.checked_sub(PIO_BASE)) {
            (word, Some(offset)) => self.write_pio(offset, word),
            (Some(word), None) => {
                if let Some(reg) = self.decode(offset) {
                    self.write_csr(reg, word);
                }
            }
            (None, None) if is_mapped_by_processes(offset) => {}
            (None, None) => self.report_unmodelled("a write of part of a register"),
        }
    }

    fn read_csr(&mut self, reg: Reg) -> u64 {
        let index = reg.index();
        match reg.id() {
            CceRevision::ID => revision().raw(),
            CceRevision2::ID => CceRevision2::HFI_ID.put(self.is_hfi1).raw(),
            CceCtrl::ID => 0,
            CceStatus::ID => self.cce_status().raw(),
            MiscCfgFwCtrl::ID => self.fw_ctrl().raw(),
            DccCfgPortConfig::ID => self.port_config().raw(),
            LcbStsLinkTransferActive::ID => (self.link.is_up() || self.lcb_is_looped_back()).into(),
            Dc8051LocalGuid::ID => self.guid.get(),
            Dc8051CurState::ID => self.dc8051_state().raw(),
            Dc8051ErrInfo::ID => self.dc8051.messages.read().raw(),
            RcvContexts::ID => rxe::CONTEXTS as u64,
            RcvArrayCnt::ID => RCV_ARRAY_ENTRIES as u64,
            RcvCtxtStatus::ID => self.engines.receive.contexts[index].blocked.into(),
            RcvHdrTail::ID => self.rcvhdrq_tail(index),
            RcvEgrIndexTail::ID => self.engines.receive.contexts[index].eager.index as u64,
            RcvEgrOffsetTail::ID => {
                (self.engines.receive.contexts[index].eager.offset / EAGER_BLOCK) as u64
            }
            SendCtrl::ID => self.send_ctrl().raw(),
            SendContexts::ID => txe::CONTEXTS as u64,
            SendDmaEngines::ID => SDMA_ENGINES as u64,
            SendPioMemSize::ID => PIO_MEM_SIZE as u64,
            SendDmaMemSize::ID => SDMA_MEM_SIZE,
            SendCmCreditUsedStatus::ID => self.credit_used_status().raw(),
            SendCtxtStatus::ID => self.send_ctxt_status(index).raw(),
            SendCtxtCreditStatus::ID => self.send_ctxt_credit_status(index).raw(),
            SendEgressCtxtStatus::ID => self.egress_ctxt_status(index).raw(),
            SendDmaStatus::ID => self.sdma_status(index).raw(),
            SendDmaHead::ID => self.descq_head(index),
            _ if asic::contains(reg) => self.read_asic_csr(reg),
            _ => self.read_checked(reg),
        }
    }

    fn write_csr(&mut self, reg: Reg, new: u64) {
        if asic::contains(reg) {
            return self.write_asic_csr(reg, new);
        }
        if self.write_interrupt_csr(reg, new) {
            return;
        }
        // An entry changes only with the write-enable bit, which `hfi1_put_tid` sets.
        if reg.id() == RcvArray::ID && !RcvArray::WRITE_ENABLE.get(RcvArray::from_raw(new)) {
            return;
        }
        let (index, old) = (reg.index(), self.regs.set(reg, new));
        match reg.id() {
            CceCtrl::ID => self.write_cce_ctrl(CceCtrl::from_raw(new)),
            CceDcCtrl::ID => self.write_dc_ctrl(CceDcCtrl::from_raw(new)),
            MiscCfgShaPreload::ID => self.firmware.preload_header(new),
            MiscCfgRsaCmd::ID => self.write_rsa_cmd(RsaCommand::from_raw(new)),
            DccCfgPortConfig::ID => self.write_port_config(DccCfgPortConfig::from_raw(new)),
            Dc8051Rst::ID => self.write_dc8051_rst(Dc8051Rst::from_raw(new)),
            Dc8051RamAccessCtrl::ID => self.start_ram_access(Dc8051RamAccessCtrl::from_raw(new)),
            Dc8051RamAccessWrData::ID => self.write_ram(new),
            Dc8051HostCmd0::ID => self.write_host_cmd([old, new].map(Dc8051HostCmd0::from_raw)),
            LcbCfgAllowLinkUp::ID => self.write_allow_link_up([old, new].map(|it| it != 0)),
            Dc8051ExtDev0::ID => self.write_answer([old, new].map(Dc8051ExtDev0::from_raw)),
            RcvCtrl::ID => self.write_rcv_ctrl([old, new].map(RcvCtrl::from_raw)),
            RcvEgrCtrl::ID
            | RcvTidCtrl::ID
            | RcvKeyCtrl::ID
            | RcvHdrAddr::ID
            | RcvHdrCnt::ID
            | RcvHdrEntSize::ID
            | RcvHdrSize::ID
                if old != new =>
            {
                self.change_rcv_ctxt(reg)
            }
            RcvEgrIndexHead::ID => self.deliver(),
            RcvTidFlowTable::ID => self.write_tid_flow(reg, [old, new].map(TidFlow::from_raw)),
            RcvCtxtCtrl::ID => {
                self.write_rcv_ctxt_ctrl(index, [old, new].map(RcvCtxtCtrl::from_raw))
            }
            RcvHdrHead::ID => self.write_rcvhdrq_head(index, [old, new].map(RcvHdrHead::from_raw)),
            SendCtrl::ID => self.write_send_ctrl(SendCtrl::from_raw(new)),
            SendCmGlobalCredit::ID | SendCmCreditVl::ID => self.write_credit_limit(reg),
            // Writing a bit clears it, as in `handle_send_egress_err_info`.
            SendEgressErrInfo::ID => _ = self.regs.set(reg, old & !new),
            SendPioInitCtxt::ID => self.init_send_contexts(SendPioInitCtxt::from_raw(new)),
            SendCtxtCtrl::ID => {
                self.write_send_ctxt_ctrl(index, [old, new].map(SendCtxtCtrl::from_raw))
            }
            // It acts on a rising edge, as in `sc_return_credits`.
            SendCtxtCreditForce::ID if new & !old != 0 => self.force_credit_return(index),
            SendDmaCtrl::ID => self.write_sdma_ctrl(index, [old, new].map(SendDmaCtrl::from_raw)),
            SendDmaLenGen::ID => self.rewind_descq(index),
            SendDmaTail::ID => self.run_sdma(index),
            _ => {}
        }
    }
}
