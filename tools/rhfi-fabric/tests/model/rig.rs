// SPDX-License-Identifier: MIT

//! Two cabled HFIs, and the least that a driver must do with them.

// The fuzz target includes this file by its path, which would move a plain `mod`.
#[path = "rig/firmware.rs"]
mod firmware;
#[path = "rig/user.rs"]
pub(crate) mod user;

use rhfi_board::tuning::Method;
use rhfi_chip::{
    cce::*,
    dc::DccCfgPortConfig,
    dc8051::{config::*, *},
    firmware::{words, FirmwareKind},
    irq::IrqSource,
    pcie::ConfigReg,
    rxe::*,
    txe::*,
    Bits, Csr, Variant, REG_SIZE,
};
use rhfi_fabric::{
    clock::{Cycles, POLLING_TIME},
    control::Request,
    hfi::parity_memories,
    standin, Adapter, BadAddress, Fabric, Host,
};
use rhfi_topology::Topology;
use rhfi_wire::{
    header::ICRC_LEN,
    packet::{Headers, Route},
    Guid, Lid, PortState, Speed, Width, DWORD,
};
use std::ops::Range;

// Where things are in each host's memory.
pub(crate) const CREDIT_RETURN: usize = 0x1000;
const RCVHDRQ: usize = 0x2000;
const EAGER_BUFFERS: usize = 0x1_0000;
pub(crate) const OUTSIDE_MEMORY: u64 = 1 << 40;

/// The entries of the rcvhdrq. It is full with one fewer.
pub(crate) const RCVHDRQ_LEN: usize = RCVHDRQ_GROUP;
const ENTRY_SIZE: EntrySize = EntrySize::Dwords32;
const ENTRY_LEN: usize = ENTRY_SIZE.dwords() * DWORD;
const RHF_OFFSET: usize = ENTRY_LEN - size_of::<Rhf>();
const EAGER_LEN: usize = 4 * ARRAY_PAGE;
/// The blocks of the send context.
const PIO_DEPTH: usize = 128;
/// A link credit is 64 bytes.
pub(crate) const VAU: u8 = 3;

/// The BTH opcode of [`packet`].
pub(crate) const UD_SEND_ONLY: u8 = 0x64;

const PCI_COMMAND: usize = 0x04;
const PCI_COMMAND_MEMORY_AND_MASTER: u64 = 0x6;

/// An HFI's host.
pub(crate) struct Machine {
    pub(crate) memory: Vec<u8>,
    pub(crate) interrupts: usize,
}

impl Machine {
    fn range(&self, address: u64, len: usize) -> Result<Range<usize>, BadAddress> {
        let start = address as usize;
        let end = start
            .checked_add(len)
            .filter(|&end| end <= self.memory.len());
        Ok(start..end.ok_or(BadAddress)?)
    }
}

impl Host for Machine {
    fn read(&self, address: u64, data: &mut [u8]) -> Result<(), BadAddress> {
        data.copy_from_slice(&self.memory[self.range(address, data.len())?]);
        Ok(())
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), BadAddress> {
        let range = self.range(address, data.len())?;
        self.memory[range].copy_from_slice(data);
        Ok(())
    }

    fn interrupt(&mut self, _vector: usize) {
        self.interrupts += 1;
    }
}

/// Drives one HFI at a time: the one that `at` chose.
pub(crate) struct Rig {
    pub(crate) fabric: Fabric<Machine>,
    now: Cycles,
    index: usize,
    /// The bytes written to each HFI's send contexts: the kernel's, and a process's.
    filled: [[usize; 2]; 2],
}

/// A UD packet without its ICRC.
pub(crate) fn packet(payload_len: usize) -> Vec<u8> {
    packet_to(Lid::default(), payload_len)
}

pub(crate) fn packet_to(dlid: Lid, payload_len: usize) -> Vec<u8> {
    let headers = Headers {
        route: Route {
            dlid,
            ..Route::default()
        },
        opcode: UD_SEND_ONLY,
        payload_len,
        ..Headers::default()
    };
    let mut packet = vec![0; headers.packet_len() - ICRC_LEN];
    headers.emit(&mut packet).unwrap()[..payload_len].fill(payload_len as u8);
    packet
}

/// `packet` behind a PBC that has `flags` and the length.
pub(crate) fn with_pbc(packet: &[u8], flags: Pbc) -> Vec<u8> {
    let pbc = flags | Pbc::LENGTH_DWS.put((PBC_LEN + packet.len()) / DWORD);
    [&pbc.raw().to_le_bytes(), packet].concat()
}

/// The offset of each CSR, and of the first of each array.
pub(crate) fn csr_offsets() -> impl Iterator<Item = usize> {
    rhfi_chip::registers().filter_map(Csr::offset)
}

impl Rig {
    /// Two HFIs, back to back, that have just been powered up.
    pub(crate) fn powered() -> Self {
        Self::built(Fabric::back_to_back)
    }

    pub(crate) fn built(fabric: impl FnOnce(Vec<Adapter<Machine>>) -> Fabric<Machine>) -> Self {
        let adapter = |name, variant, guid| {
            Adapter::new(
                name,
                variant,
                Guid::new(guid),
                Machine {
                    memory: vec![0; 1 << 20],
                    interrupts: 0,
                },
            )
        };
        let adapters = vec![
            adapter("near", Variant::Discrete, 1),
            adapter("far", Variant::Integrated, 2),
        ];
        Self {
            fabric: fabric(adapters),
            now: 0,
            index: 0,
            filled: [[0; 2]; 2],
        }
    }

    /// Two HFIs that have polled for long enough to reach VerifyCap.
    pub(crate) fn polling() -> Self {
        Self::poll(Self::powered())
    }

    /// Takes two HFIs that have just been powered up to VerifyCap.
    pub(crate) fn poll(mut rig: Self) -> Self {
        rig.on_both(|rig| {
            rig.boot();
            rig.request(Phy::Polling);
        });
        rig.pass(POLLING_TIME);
        rig.on_both(Self::answer_request);
        rig
    }

    /// Does all that comes before the first Polling.
    pub(crate) fn boot(&mut self) {
        self.configure(PCI_COMMAND, PCI_COMMAND_MEMORY_AND_MASTER);
        self.write(CceDcCtrl, CceDcCtrl::ZERO);
        for reg in parity_memories() {
            self.write(
                reg,
                RcvArray::WRITE_ENABLE.put(reg.id() == RcvArray::ID).raw(),
            );
        }
        for kind in [FirmwareKind::Fabric, FirmwareKind::Dc8051] {
            assert!(self.load_firmware(kind, &standin::image(kind)));
        }
        self.write(Dc8051Rst, Dc8051Rst::ZERO);
        self.load_config(TX_SETTINGS, TxSettings::MAX_RATE.put(Speed::Gbps25.raw()));
        self.load_config(LOCAL_LINK_MODE, LocalLinkMode::WIDTHS.put(Width::X4.bit()));
        self.tune(Method::Unknown, 0);
        self.load_config(LOCAL_FABRIC, VerifyCapFabric::VAU.put(VAU));
        self.write(SendCmGlobalCredit, SendCmGlobalCredit::AU.put(VAU));
        self.write(SendCmTimerCtrl, 1);
        self.write(RcvCtrl, RcvCtrl::EXTENDED_PSN_ENABLE.mask());
        for csr in [RcvBthQp, SendBthQp] {
            self.write(csr, RcvBthQp::KDETH_QP.put(KDETH_QP_PREFIX));
        }
    }

    /// An Active link, with send context 0 and receive context 0 running at both ends.
    pub(crate) fn active() -> Self {
        Self::activate(Self::polling())
    }

    /// The same with the first two CAs of a topology. Its other ports are in Init.
    pub(crate) fn on(topology: Topology) -> Self {
        Self::activate(Self::poll(Self::built(|adapters| {
            Fabric::new(topology, adapters)
        })))
    }

    /// Takes two HFIs from VerifyCap to Active.
    pub(crate) fn activate(mut rig: Self) -> Self {
        rig.on_both(|rig| rig.request(Phy::LinkUp));
        rig.on_both(|rig| {
            while rig.host_message() != Dc8051ErrInfo::ZERO {}
            for state in [PortState::Armed, PortState::Active] {
                rig.write(
                    DccCfgPortConfig,
                    DccCfgPortConfig::LINK_STATE.put(state.raw()),
                );
            }
            rig.start_sending();
            rig.start_receiving();
        });
        rig
    }

    /// Gives VL0 200 link credits of 64 bytes, and enables send context 0.
    fn start_sending(&mut self) {
        self.write(SendCtrl, SendCtrl::SEND_ENABLE.mask());
        self.write(
            SendCmGlobalCredit,
            SendCmGlobalCredit::AU.put(VAU) | SendCmGlobalCredit::TOTAL_CREDIT_LIMIT.put(200),
        );
        self.write(SendCmCreditVl(0), SendCmCreditVl::DEDICATED_LIMIT.put(200));
        self.write(SendCtxtCreditReturnAddr(0), CREDIT_RETURN as u64);
        self.write(SendCtxtCreditCtrl(0), SendCtxtCreditCtrl::THRESHOLD.put(1));
        self.enable_send_context(true);
    }

    pub(crate) fn enable_send_context(&mut self, enable: bool) {
        let blocks = SendCtxtCtrl::BASE.put(1) | SendCtxtCtrl::DEPTH.put(PIO_DEPTH);
        self.write(SendCtxtCtrl(0), blocks | SendCtxtCtrl::ENABLE.put(enable));
        self.filled[self.index][0] = 0;
    }

    /// Enables receive context 0, which stalls the link instead of dropping packets.
    fn start_receiving(&mut self) {
        for index in 0..ARRAY_GROUP {
            let page = (EAGER_BUFFERS + index * EAGER_LEN) / ARRAY_PAGE;
            self.write(
                RcvArray(index),
                RcvArray::WRITE_ENABLE.mask()
                    | RcvArray::BUF_SIZE.put(size_code(EAGER_LEN))
                    | RcvArray::ADDR.put(page as u64),
            );
        }
        self.write(RcvEgrCtrl(0), RcvEgrCtrl::EGR_CNT.put(1));
        self.write(RcvHdrAddr(0), RCVHDRQ as u64);
        self.write(
            RcvHdrCnt(0),
            RcvHdrCnt::CNT.put(RCVHDRQ_LEN / RCVHDRQ_GROUP),
        );
        self.write(RcvHdrEntSize(0), ENTRY_SIZE.raw());
        self.write(
            RcvCtxtCtrl(0),
            RcvCtxtCtrl::ENABLE.mask()
                | RcvCtxtCtrl::INTR_AVAIL.mask()
                | RcvCtxtCtrl::DONT_DROP_EGR_FULL.mask()
                | RcvCtxtCtrl::DONT_DROP_RHQ_FULL.mask(),
        );
        self.write(RcvCtrl, RcvCtrl::PORT_ENABLE.mask());
        let source = IrqSource::RcvAvail(0);
        self.write(CceIntMask(source.word()), source.bit());
    }

    pub(crate) fn pass(&mut self, cycles: Cycles) {
        self.now += cycles;
        self.fabric.advance(self.now);
    }

    pub(crate) fn at(&mut self, index: usize) -> &mut Self {
        self.index = index;
        self
    }

    /// Runs `action` at each HFI, and ends at HFI 0.
    pub(crate) fn on_both(&mut self, action: impl Fn(&mut Self)) {
        action(self.at(1));
        action(self.at(0));
    }

    pub(crate) fn with<R>(&mut self, action: impl FnOnce(&mut Adapter<Machine>) -> R) -> R {
        self.fabric.with(self.index, action)
    }

    pub(crate) fn machine(&self) -> &Machine {
        &self.fabric.adapters()[self.index].host
    }

    pub(crate) fn control(&mut self, request: Request) {
        self.fabric.control(request).unwrap();
    }

    /// Writes the dword at `offset` of configuration space.
    pub(crate) fn configure(&mut self, offset: usize, value: u64) {
        self.with(|adapter| adapter.write_config(offset, &(value as u32).to_le_bytes()));
    }

    pub(crate) fn write_config<V: Bits>(&mut self, reg: ConfigReg<V>, value: V) {
        self.configure(reg.offset(), value.to_bits());
    }

    pub(crate) fn read<V: Bits>(&mut self, csr: Csr<V>) -> V {
        let mut bytes = [0; REG_SIZE];
        self.with(|adapter| adapter.read_bar(csr.offset().unwrap(), &mut bytes));
        V::from_bits(u64::from_le_bytes(bytes))
    }

    /// Writes the word at `offset` of BAR 0.
    pub(crate) fn store(&mut self, offset: usize, value: u64) {
        self.with(|adapter| adapter.write_bar(offset, &value.to_le_bytes()));
    }

    pub(crate) fn write<V: Bits>(&mut self, csr: Csr<V>, value: V) {
        self.store(csr.offset().unwrap(), value.to_bits());
    }

    /// [`Self::send_with`], with no flags.
    pub(crate) fn send(&mut self, packet: &[u8]) {
        self.send_with(packet, Pbc::ZERO);
    }

    /// Writes `packet` to send context 0, for VL0 and with `flags` in its PBC.
    pub(crate) fn send_with(&mut self, packet: &[u8], flags: Pbc) {
        self.write_pio(0, PIO_DEPTH, with_pbc(packet, flags));
    }

    /// Writes `buffer` to the next blocks of send context `ctxt`, which has `depth` of them.
    fn write_pio(&mut self, ctxt: usize, depth: usize, mut buffer: Vec<u8>) {
        buffer.resize(buffer.len().next_multiple_of(BLOCK), 0);
        for (at, word) in (0..).step_by(REG_SIZE).zip(words::<REG_SIZE>(&buffer)) {
            let window = PIO_BASE + if at < BLOCK { START_OF_PACKET } else { 0 };
            self.store(
                window + ctxt * PIO_WINDOW + (self.filled[self.index][ctxt] + at) % (depth * BLOCK),
                word,
            );
        }
        self.filled[self.index][ctxt] += buffer.len();
    }

    pub(crate) fn word(&self, address: usize) -> u64 {
        u64::from_le_bytes(*self.machine().memory[address..].first_chunk().unwrap())
    }

    /// The last credit return of send context 0.
    pub(crate) fn credit_return(&self) -> CreditReturn {
        CreditReturn::from_raw(self.word(CREDIT_RETURN))
    }

    /// The RHF of rcvhdrq entry `entry`.
    pub(crate) fn rhf(&self, entry: usize) -> Rhf {
        Rhf::from_raw(self.word(RCVHDRQ + entry * ENTRY_LEN + RHF_OFFSET))
    }

    /// The packet of rcvhdrq entry `entry`, without its last dword.
    pub(crate) fn received(&self, entry: usize) -> Vec<u8> {
        let (rhf, memory) = (self.rhf(entry), &self.machine().memory);
        let header =
            &memory[RCVHDRQ + entry * ENTRY_LEN..][Rhf::HDRQ_OFFSET.get(rhf) * DWORD..RHF_OFFSET];
        let payload = EAGER_BUFFERS
            + Rhf::EGR_INDEX.get(rhf) * EAGER_LEN
            + Rhf::EGR_OFFSET.get(rhf) * EAGER_BLOCK;
        let payload_len = Rhf::PKT_LEN.get(rhf) * DWORD - ICRC_LEN - header.len();
        [header, &memory[payload..][..payload_len]].concat()
    }

    /// Moves the rcvhdrq's head to `entry`, and asks for an interrupt after `packets` or `steps`.
    pub(crate) fn moderate(&mut self, entry: usize, packets: u8, steps: u8) {
        let source = IrqSource::RcvAvail(0);
        self.write(CceIntClear(source.word()), source.bit());
        self.write(RcvAvailTimeOut(0), RcvAvailTimeOut::RELOAD.put(steps));
        self.write(
            RcvHdrHead(0),
            RcvHdrHead::HEAD.put(entry * ENTRY_SIZE.dwords()) | RcvHdrHead::COUNTER.put(packets),
        );
    }
}
