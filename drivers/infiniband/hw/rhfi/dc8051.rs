// SPDX-License-Identifier: GPL-2.0

//! The 8051 controller, which trains the link: its firmware, mailbox and settings.

use crate::{chip::Chip, firmware::Images};
use kernel::{prelude::*, time::Delta};
use rhfi_chip::{
    dc::{
        self, host_interface, link_down, load_config, mailbox, ram_ctrl, ram_setup, ram_status,
        rst, state, version, Command, Phy, Setting,
    },
    firmware::{ctrl, words, Kind},
    Reg, REG_SIZE,
};

const RAM_TIMEOUT: Delta = Delta::from_millis(1);
const COMMAND_TIMEOUT: Delta = Delta::from_secs(1);
const READY_TIMEOUT: Delta = Delta::from_secs(7);
const OFFLINE_TIMEOUT: Delta = Delta::from_secs(30);

const HOST_INTERFACE_VERSION: u8 = 1;

/// The oldest firmware whose settings have the layout that is used here.
const OLDEST_VERSION: [u8; 3] = [0, 20, 0];

/// The link control block's settings that differ from those after a reset.
const LCB_SETTINGS: [(Reg, u64); 7] = [
    (Reg::LcbCfgTxFifosReset, 1),
    (Reg::LcbCfgLaneWidth, 0),
    (Reg::LcbCfgReinitAsSlave, 0),
    (Reg::LcbCfgCntForSkipStall, 0x110),
    (Reg::LcbCfgClkCntr, 0x8),
    (Reg::LcbCfgLoopback, 0x2),
    (Reg::LcbCfgTxFifosReset, 0),
];

/// A running controller. It takes one request at a time, so those need `&mut self`.
pub(crate) struct Dc8051 {
    /// The firmware's major, minor and patch version.
    pub(crate) version: [u8; 3],
}

fn wait_for_ram(chip: &Chip) -> Result {
    chip.wait(
        "the 8051's memory",
        Reg::Dc8051RamAccessStatus,
        RAM_TIMEOUT,
        |status| ram_status::COMPLETED.get(status),
    )
    .map(drop)
}

fn write_code(chip: &Chip, code: &[u8]) -> Result {
    if code.len() > dc::CODE_SIZE {
        dev_err!(
            chip.device(),
            "the firmware {} is larger than the 8051's memory\n",
            Kind::Dc8051.file_name()
        );
        return Err(EINVAL);
    }
    chip.write(Reg::MiscCfgFwCtrl, 0);
    chip.write(
        Reg::Dc8051RamAccessSetup,
        ram_setup::CODE.mask() | ram_setup::AUTO_INCREMENT.mask(),
    );
    chip.write(Reg::Dc8051RamAccessCtrl, ram_ctrl::WRITE.mask());
    for word in words::<REG_SIZE>(code) {
        chip.write(Reg::Dc8051RamAccessWrData, word);
        wait_for_ram(chip)?;
    }
    chip.write(Reg::Dc8051RamAccessCtrl, 0);
    chip.write(Reg::Dc8051RamAccessSetup, 0);
    chip.write(Reg::MiscCfgFwCtrl, ctrl::DC8051_LOADED.mask());
    Ok(())
}

fn wait_until_ready(chip: &Chip) -> Result {
    chip.wait(
        "the 8051's firmware",
        Reg::Dc8051CurState,
        READY_TIMEOUT,
        |value| state::FIRMWARE.get(value) == dc::READY,
    )
    .map(drop)
}

impl Dc8051 {
    /// Loads and starts the firmware.
    pub(crate) fn boot(chip: &Chip, images: &Images) -> Result<Self> {
        chip.write(
            Reg::Dc8051CsrAccessSel,
            dc::access::DCC.mask() | dc::access::LCB.mask(),
        );
        LCB_SETTINGS
            .into_iter()
            .for_each(|(reg, value)| chip.write(reg, value));
        chip.write(Reg::Dc8051Rst, rst::PROCESSOR.mask() | rst::MEMORIES.mask());
        chip.write(Reg::Dc8051Rst, rst::PROCESSOR.mask());
        images.load(chip, Kind::Dc8051, |code| write_code(chip, code))?;
        chip.write(Reg::Dc8051Rst, 0);
        wait_until_ready(chip)?;

        let mut this = Self { version: [0; 3] };
        let (main, patch) = (
            this.get(chip, Setting::Version)?,
            this.get(chip, Setting::LinkDown)?,
        );
        this.version = [
            version::MAJOR.get(main),
            version::MINOR.get(main),
            link_down::PATCH.get(patch),
        ];
        if this.version < OLDEST_VERSION {
            dev_err!(
                chip.device(),
                "the 8051's firmware {:?} is older than {OLDEST_VERSION:?}\n",
                this.version
            );
            return Err(EINVAL);
        }
        this.update(chip, Setting::HostInterface, |old| {
            host_interface::VERSION.replace(old, HOST_INTERFACE_VERSION)
        })?;
        Ok(this)
    }

    /// Runs a command, and returns its data.
    pub(crate) fn command(&mut self, chip: &Chip, command: Command, data: u64) -> Result<u64> {
        let request = mailbox::CODE.put(command.raw()) | mailbox::DATA.put(data);
        // The request must be stable before it is marked as valid.
        chip.write(Reg::Dc8051HostCmd0, request);
        chip.write(Reg::Dc8051HostCmd0, request | mailbox::VALID.mask());
        let reply = chip.wait(
            "the 8051 to finish a command",
            Reg::Dc8051HostCmd1,
            COMMAND_TIMEOUT,
            |reply| mailbox::VALID.get(reply),
        );
        chip.write(Reg::Dc8051HostCmd0, 0);

        let reply = reply?;
        match mailbox::CODE.get(reply) {
            dc::SUCCESS => Ok(mailbox::DATA.get(reply)),
            code => {
                dev_err!(
                    chip.device(),
                    "the 8051 refused {command:?} {data:#x} with code {code}\n"
                );
                Err(EIO)
            }
        }
    }

    pub(crate) fn get(&mut self, chip: &Chip, setting: Setting) -> Result<u64> {
        let (word, within) = (setting.address() / REG_SIZE, setting.address() % REG_SIZE);
        let address = ram_ctrl::ADDRESS.put(word.saturating_mul(REG_SIZE));
        chip.write(Reg::Dc8051RamAccessCtrl, address);
        chip.write(Reg::Dc8051RamAccessCtrl, address | ram_ctrl::READ.mask());
        let word = wait_for_ram(chip).map(|()| chip.read(Reg::Dc8051RamAccessRdData));
        chip.write(Reg::Dc8051RamAccessCtrl, 0);
        Ok(if within == 0 {
            word? & u64::from(u32::MAX)
        } else {
            word? >> u32::BITS
        })
    }

    pub(crate) fn set(&mut self, chip: &Chip, setting: Setting, value: u64) -> Result {
        use load_config::{FIELD, LANE, VALUE};
        let data = FIELD.put(setting.raw()) | LANE.put(dc::GENERAL) | VALUE.put(value as u32);
        self.command(chip, Command::LoadConfig, data).map(drop)
    }

    pub(crate) fn update(
        &mut self,
        chip: &Chip,
        setting: Setting,
        change: impl FnOnce(u64) -> u64,
    ) -> Result {
        let old = self.get(chip, setting)?;
        self.set(chip, setting, change(old))
    }

    pub(crate) fn request_state(&mut self, chip: &Chip, state: Phy) -> Result {
        self.command(chip, Command::ChangeState, state.raw().into())
            .map(drop)
    }

    /// Takes the link down, and waits until the firmware can start another.
    pub(crate) fn go_offline(&mut self, chip: &Chip) -> Result {
        self.request_state(chip, Phy::Offline)?;
        chip.wait(
            "the link to go offline",
            Reg::Dc8051CurState,
            OFFLINE_TIMEOUT,
            |value| state::PORT.get(value) == Phy::Offline.raw(),
        )?;
        wait_until_ready(chip)
    }
}
