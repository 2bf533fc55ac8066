// SPDX-License-Identifier: MIT

//! Two cabled adapters, and the least that a driver must do with them.

use rhfi_chip::{
    cce::{ErrorBlock, Source},
    dc::{
        self, link_mode, load_config, mailbox, ram_ctrl, ram_setup, tx_settings, Command, Phy,
        Setting,
    },
    firmware::{self, sbus_execute, sbus_request, words, Image, Kind, RsaCommand, RsaStatus},
    rxe::{self, array, eager, head, queue, rhf, timeout, EntrySize},
    txe::{self, lane_credit, pbc, BLOCK},
    Reg, Variant,
};
use rhfi_fabric::{
    clock::{Cycles, POLLING_TIME},
    control::Request,
    standin, Adapter, BadAddress, Fabric, Host,
};
use rhfi_topology::Topology;
use rhfi_wire::{
    header::ICRC_LEN,
    packet::{Headers, Route},
    Guid, Lid, PortState, Speed, Vl, Width,
};
use std::ops::Range;

pub(crate) const CREDITS: usize = 0x1000;
pub(crate) const HEADERS: usize = 0x2000;
pub(crate) const EAGER: usize = 0x1_0000;
pub(crate) const ENTRY: usize = 128;
pub(crate) const BLOCKS: usize = 128;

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

/// Drives one adapter at a time: the one that `at` chose.
pub(crate) struct Rig {
    pub(crate) fabric: Fabric<Machine>,
    now: Cycles,
    index: usize,
    filled: [usize; 2],
}

pub(crate) fn packet(payload_len: usize) -> Vec<u8> {
    packet_to(Lid::default(), payload_len)
}

pub(crate) fn packet_to(dlid: Lid, payload_len: usize) -> Vec<u8> {
    const DATAGRAM: u8 = 0x64;
    let headers = Headers {
        route: Route {
            dlid,
            ..Route::default()
        },

        opcode: DATAGRAM,
        payload_len,
        ..Headers::default()
    };
    let mut packet = vec![0; headers.packet_len() - ICRC_LEN];
    headers.emit(&mut packet).unwrap()[..payload_len].fill(payload_len as u8);
    packet
}

impl Rig {
    pub(crate) fn powered() -> Self {
        Self::built(Fabric::back_to_back)
    }

    fn built(fabric: impl FnOnce(Vec<Adapter<Machine>>) -> Fabric<Machine>) -> Self {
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
            filled: [0; 2],
        }
    }

    pub(crate) fn polling() -> Self {
        Self::poll(Self::powered())
    }

    fn poll(mut rig: Self) -> Self {
        rig.on_both(|rig| {
            rig.configure(0x04, 0x6);
            rig.write(Reg::CceDcCtrl, 0);
            for kind in [Kind::Fabric, Kind::Dc8051] {
                assert!(rig.load(kind, &standin::image(kind)));
            }
            rig.write(Reg::Dc8051Rst, 0);
            rig.set(Setting::TxSettings, tx_settings::SPEEDS.put(Speed::ANY));
            rig.set(Setting::LocalLinkMode, link_mode::WIDTHS.put(Width::ANY));
            rig.request(Phy::Polling);
        });
        rig.pass(POLLING_TIME);
        rig
    }

    /// An Active link, with send context 0 and receive context 0 running at both ends.
    pub(crate) fn active() -> Self {
        Self::activate(Self::polling())
    }

    /// The same with the first two adapters of a topology. Its other ports are in Init.
    pub(crate) fn on(topology: Topology) -> Self {
        Self::activate(Self::poll(Self::built(|adapters| {
            Fabric::new(topology, adapters)
        })))
    }

    fn activate(mut rig: Self) -> Self {
        rig.on_both(|rig| rig.request(Phy::LinkUp));
        rig.on_both(|rig| {
            while rig.message() != 0 {}
            for state in [PortState::Armed, PortState::Active] {
                rig.write(
                    Reg::DccCfgPortConfig,
                    dc::port_config::STATE.put(state.raw()),
                );
            }
            rig.start_sending();
            rig.start_receiving();
        });
        rig
    }

    fn start_sending(&mut self) {
        self.write(Reg::SendCtrl, txe::ctrl::ENABLE.mask());
        self.write(
            Reg::SendCmGlobalCredit,
            txe::global_credit::ALLOCATION_UNIT.put(3),
        );
        self.write(Reg::SendCmCreditVl(0), lane_credit::DEDICATED.put(200));
        self.write(Reg::SendCtxtCreditReturnAddr(0), CREDITS as u64);
        self.write(
            Reg::SendCtxtCreditCtrl(0),
            txe::credit_ctrl::THRESHOLD.put(1),
        );
        self.write(
            Reg::SendCtxtCtrl(0),
            txe::context::ENABLE.mask() | txe::context::BLOCKS.put(BLOCKS),
        );
    }

    fn start_receiving(&mut self) {
        use rxe::context::{ENABLE, INTERRUPT, WAIT_FOR_BUFFER, WAIT_FOR_ENTRY};
        for buffer in 0..rxe::ARRAY_GROUP {
            let page = (EAGER / rxe::ARRAY_PAGE + 4 * buffer) as u64;
            self.write(
                Reg::RcvArray(buffer),
                array::WRITE.mask() | array::SIZE.put(3) | array::PAGE.put(page),
            );
        }
        self.write(Reg::RcvEgrCtrl(0), eager::COUNT.put(1));
        self.write(Reg::RcvHdrAddr(0), HEADERS as u64);
        self.write(Reg::RcvHdrCnt(0), queue::ENTRIES.put(1));
        self.write(Reg::RcvHdrEntSize(0), EntrySize::Dwords32.raw());
        self.write(
            Reg::RcvCtxtCtrl(0),
            ENABLE.mask() | INTERRUPT.mask() | WAIT_FOR_BUFFER.mask() | WAIT_FOR_ENTRY.mask(),
        );
        self.write(Reg::RcvCtrl, rxe::ctrl::PORT.mask());
        let source = Source::ReceiveAvailable(0);
        self.write(Reg::CceIntMask(source.word()), source.bit());
    }

    pub(crate) fn pass(&mut self, cycles: Cycles) {
        self.now += cycles;
        self.fabric.advance(self.now);
    }

    pub(crate) fn at(&mut self, index: usize) -> &mut Self {
        self.index = index;
        self
    }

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

    pub(crate) fn configure(&mut self, offset: usize, value: u64) {
        self.with(|adapter| adapter.write_config(offset, &(value as u32).to_le_bytes()));
    }

    pub(crate) fn read(&mut self, reg: Reg) -> u64 {
        let mut bytes = [0; 8];
        self.with(|adapter| adapter.read_bar(reg.offset().unwrap(), &mut bytes));
        u64::from_le_bytes(bytes)
    }

    pub(crate) fn store(&mut self, offset: usize, value: u64) {
        self.with(|adapter| adapter.write_bar(offset, &value.to_le_bytes()));
    }

    pub(crate) fn write(&mut self, reg: Reg, value: u64) {
        self.store(reg.offset().unwrap(), value);
    }

    pub(crate) fn errors(&mut self, block: ErrorBlock) -> u64 {
        self.read(block.regs().status)
    }

    /// Says whether the chip accepts `file`.
    pub(crate) fn load(&mut self, kind: Kind, file: &[u8]) -> bool {
        let image = Image::parse(file).unwrap();
        for (array, bytes) in [
            (Reg::MiscCfgRsaModulus as fn(_) -> _, &image.modulus[..]),
            (Reg::MiscCfgRsaR2, image.r2),
            (Reg::MiscCfgRsaSignature, image.signature),
            (|_| Reg::MiscCfgRsaMu, image.mu),
            (|_| Reg::MiscCfgShaPreload, image.header),
        ] {
            words::<8>(bytes)
                .enumerate()
                .for_each(|(index, word)| self.write(array(index), word));
        }
        if let Some(port) = kind.sbus_port() {
            use sbus_request::{COMMAND, DATA, RECEIVER, REGISTER};
            let receiver = if kind == Kind::Fabric {
                0xe4
            } else {
                firmware::SBUS_MASTER
            };
            let request =
                RECEIVER.put(receiver) | REGISTER.put(port) | COMMAND.put(firmware::SBUS_WRITE);
            self.write(Reg::AsicCfgSbusExecute, sbus_execute::FAST.mask());
            words::<4>(image.code).for_each(|dword| {
                self.write(Reg::AsicCfgSbusRequest, request | DATA.put(dword as u32))
            });
        } else {
            self.write(Reg::Dc8051RamAccessSetup, ram_setup::CODE.mask());
            self.write(Reg::Dc8051RamAccessCtrl, ram_ctrl::WRITE.mask());
            words::<8>(image.code).for_each(|word| self.write(Reg::Dc8051RamAccessWrData, word));
        }
        self.write(Reg::MiscCfgRsaCmd, RsaCommand::Start.raw());
        firmware::ctrl::RSA_STATUS.get(self.read(Reg::MiscCfgFwCtrl)) == RsaStatus::Passed.raw()
    }

    pub(crate) fn command(&mut self, command: Command, data: u64) -> u64 {
        self.write(
            Reg::Dc8051HostCmd0,
            mailbox::VALID.mask() | mailbox::CODE.put(command.raw()) | mailbox::DATA.put(data),
        );
        let reply = self.read(Reg::Dc8051HostCmd1);
        assert_eq!(mailbox::CODE.get(reply), dc::SUCCESS);
        self.write(Reg::Dc8051HostCmd0, 0);
        mailbox::DATA.get(reply)
    }

    fn set(&mut self, setting: Setting, value: u64) {
        self.command(
            Command::LoadConfig,
            load_config::FIELD.put(setting.raw()) | load_config::LANE.put(dc::GENERAL) | value,
        );
    }

    pub(crate) fn request(&mut self, state: Phy) {
        self.command(Command::ChangeState, state.raw().into());
    }

    /// Takes the 8051's next message.
    pub(crate) fn message(&mut self) -> u64 {
        let (message, flags) = (
            self.read(Reg::Dc8051ErrInfo),
            self.errors(ErrorBlock::Dc8051),
        );
        self.write(Reg::Dc8051ErrClr, flags);
        message
    }

    /// Writes `packet` to send context 0, with `flags` in its PBC.
    pub(crate) fn send(&mut self, packet: &[u8], flags: u64) {
        let control = flags | pbc::DWORDS.put(2 + packet.len() / 4) | pbc::VL.put(Vl::new(0));
        let mut buffer = [&control.to_le_bytes(), packet].concat();
        buffer.resize(buffer.len().next_multiple_of(BLOCK), 0);
        for (index, word) in words::<8>(&buffer).enumerate() {
            let alias = if index < BLOCK / 8 {
                txe::START_OF_PACKET
            } else {
                0
            };
            self.store(
                txe::PIO_BASE + alias + (self.filled[self.index] + 8 * index) % (BLOCKS * BLOCK),
                word,
            );
        }
        self.filled[self.index] += buffer.len();
    }

    pub(crate) fn word(&self, address: usize) -> u64 {
        u64::from_le_bytes(*self.machine().memory[address..].first_chunk().unwrap())
    }

    /// The flags of header queue entry `entry`.
    pub(crate) fn flags(&self, entry: usize) -> u64 {
        self.word(HEADERS + (entry + 1) * ENTRY - 8)
    }

    /// The packet of header queue entry `entry`, without its last dword.
    pub(crate) fn received(&self, entry: usize) -> Vec<u8> {
        let (flags, memory) = (self.flags(entry), &self.machine().memory);
        let header =
            &memory[HEADERS + entry * ENTRY..][rhf::HEADER_OFFSET.get(flags) * 4..ENTRY - 8];
        let payload = EAGER
            + rhf::BUFFER.get(flags) * 4 * rxe::ARRAY_PAGE
            + rhf::BUFFER_OFFSET.get(flags) * rxe::EAGER_BLOCK;
        [
            header,
            &memory[payload..][..rhf::DWORDS.get(flags) * 4 - 4 - header.len()],
        ]
        .concat()
    }

    /// Frees the entries before `entry`, and asks for an interrupt after `packets` or `steps`.
    pub(crate) fn moderate(&mut self, entry: usize, packets: u8, steps: u8) {
        let source = Source::ReceiveAvailable(0);
        self.write(Reg::CceIntClear(source.word()), source.bit());
        self.write(Reg::RcvAvailTimeOut(0), timeout::STEPS.put(steps));
        self.write(
            Reg::RcvHdrHead(0),
            head::HEAD.put(entry * ENTRY / 4) | head::PACKETS.put(packets),
        );
    }
}
