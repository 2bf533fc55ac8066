// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The link layer, and the 8051 controller that trains the link.

use rhfi_wire::Lid;

rhfi_bits::fields! {
    /// [`Reg::DccCfgReset`](crate::Reg::DccCfgReset).
    reset {
        LCB: bool = 0;
        RX_PIPELINE: bool = 2;
    }

    /// [`Reg::DccCfgPortConfig`](crate::Reg::DccCfgPortConfig).
    port_config {
        /// An [`Mtu`](rhfi_wire::Mtu).
        MTU: u8 = 34:32;
        /// A [`PortState`](rhfi_wire::PortState). The host may write Armed and Active.
        STATE: u8 = 50:48;
    }

    /// [`Reg::DccCfgPortConfig1`](crate::Reg::DccCfgPortConfig1).
    port_lid {
        LID: super::Lid = 15:0;
        MASK: u16 = 31:16;
    }

    /// [`Reg::Dc8051Rst`](crate::Reg::Dc8051Rst).
    rst {
        PROCESSOR: bool = 0;
        MEMORIES: u8 = 4:1;
    }

    /// [`Reg::Dc8051CsrAccessSel`](crate::Reg::Dc8051CsrAccessSel): what the host, and not the
    /// 8051, may access.
    access {
        LCB: bool = 0;
        DCC: bool = 1;
    }

    /// [`Reg::Dc8051RamAccessSetup`](crate::Reg::Dc8051RamAccessSetup).
    ram_setup {
        /// Selects code memory instead of data memory.
        CODE: bool = 0;
        AUTO_INCREMENT: bool = 8;
    }

    /// [`Reg::Dc8051RamAccessCtrl`](crate::Reg::Dc8051RamAccessCtrl).
    ram_ctrl {
        ADDRESS: usize = 14:0;
        /// Reads on its rising edge.
        READ: bool = 16;
        WRITE: bool = 24;
    }

    /// [`Reg::Dc8051RamAccessStatus`](crate::Reg::Dc8051RamAccessStatus).
    ram_status {
        COMPLETED: bool = 16;
    }

    /// [`Reg::Dc8051HostCmd0`](crate::Reg::Dc8051HostCmd0), which takes a request, and
    /// [`Reg::Dc8051HostCmd1`](crate::Reg::Dc8051HostCmd1), which holds its result.
    mailbox {
        /// In a request, submits it. In a result, marks it complete.
        VALID: bool = 0;
        /// A [`Command`](super::Command), or [`SUCCESS`](super::SUCCESS).
        CODE: u8 = 15:8;
        DATA: u64 = 63:16;
    }

    /// The data of [`Command::LoadConfig`](super::Command::LoadConfig).
    load_config {
        VALUE: u32 = 31:0;
        /// A lane, or [`GENERAL`](super::GENERAL).
        LANE: u8 = 39:32;
        FIELD: u8 = 47:40;
    }

    /// [`Reg::Dc8051CurState`](crate::Reg::Dc8051CurState).
    state {
        /// A [`Phy`](super::Phy).
        PORT: u8 = 7:0;
        /// [`READY`](super::READY) once the firmware takes commands.
        FIRMWARE: u8 = 23:16;
    }

    /// [`Reg::Dc8051ErrFlg`](crate::Reg::Dc8051ErrFlg).
    flag {
        /// There is a [`message`](super::message).
        MESSAGE: bool = 0;
    }

    /// [`Reg::Dc8051ErrInfo`](crate::Reg::Dc8051ErrInfo).
    message {
        IDLE_MESSAGE: bool = 2;
        VERIFY_CAP: bool = 6;
        LINK_UP: bool = 7;
        GOING_DOWN: bool = 8;
        DOWNGRADED: bool = 9;
        /// A bit for each step of training that can fail.
        TRAINING_FAILED: u16 = 29:21;
    }

    /// The data of [`Command::SendIdleMessage`](super::Command::SendIdleMessage).
    idle {
        /// [`IDLE_MANAGEMENT`](super::IDLE_MANAGEMENT), for one.
        TYPE: u8 = 7:0;
        /// An [`Announcement`](super::Announcement).
        ANNOUNCEMENT: u8 = 15:8;
    }

    /// [`Reg::DccCfgLedCntrl`](crate::Reg::DccCfgLedCntrl).
    led {
        BRIGHTNESS: u8 = 3:0;
        /// Takes the LED over from the link layer.
        MANUAL: bool = 4;
    }

    /// [`Setting::TxSettings`](super::Setting::TxSettings).
    tx_settings {
        LANES: u8 = 7:0;
        /// A mask of [`Speed`](rhfi_wire::Speed)s.
        SPEEDS: u8 = 31:24;
    }

    /// [`Setting::LocalPhy`](super::Setting::LocalPhy) and its remote twin.
    phy {
        CONTINUOUS_UPDATE: bool = 4;
    }

    /// [`Setting::LocalFabric`](super::Setting::LocalFabric) and its remote twin.
    fabric {
        /// A credit stands for 8 bytes times two to this power.
        ALLOCATION_UNIT: u8 = 2:0;
        Z: bool = 3;
        /// Credits come back in groups of two to this power.
        CREDIT_UNIT: u8 = 6:4;
        VL15_CREDITS: u16 = 19:8;
        CRC_14_BITS: bool = 20;
        CRC_48_BITS: bool = 21;
    }

    /// [`Setting::LocalLinkMode`](super::Setting::LocalLinkMode).
    link_mode {
        /// A mask of the [`Width`](rhfi_wire::Width)s to offer.
        WIDTHS: u8 = 7:0;
        /// The width that the link came up at.
        RX_WIDTH: u8 = 11:8;
        TX_WIDTH: u8 = 15:12;
    }

    /// [`Setting::RemoteLinkMode`](super::Setting::RemoteLinkMode).
    remote_link_mode {
        WIDTHS: u8 = 7:0;
        SPEEDS: u8 = 23:16;
    }

    /// [`Setting::LocalDevice`](super::Setting::LocalDevice) and its remote twin.
    device {
        REVISION: u8 = 7:0;
        ID: u16 = 23:8;
    }

    /// [`Setting::HostInterface`](super::Setting::HostInterface).
    host_interface {
        VERSION: u8 = 23:16;
    }

    /// [`Setting::LocalInfo`](super::Setting::LocalInfo).
    local_info {
        RX_LANES: u8 = 23:16;
    }

    /// [`Setting::RemoteInfo`](super::Setting::RemoteInfo).
    remote_info {
        MANAGEMENT_ALLOWED: bool = 23;
    }

    /// [`Setting::Version`](super::Setting::Version).
    version {
        MINOR: u8 = 23:16;
        MAJOR: u8 = 31:24;
    }

    /// [`Setting::LinkQuality`](super::Setting::LinkQuality).
    link_quality {
        /// From 0, no link, to 5.
        INDICATOR: u8 = 26:24;
    }

    /// [`Setting::LinkDown`](super::Setting::LinkDown).
    link_down {
        REASON: u8 = 7:0;
        /// The last part of the firmware's version.
        PATCH: u8 = 31:24;
    }
}

/// The mailbox's code for a command that worked.
pub const SUCCESS: u8 = 2;

/// The state of firmware that takes commands.
pub const READY: u8 = 0xa0;

/// The lane number of settings that belong to no lane.
pub const GENERAL: u8 = 4;

/// The type of the idle messages between subnet management agents.
pub const IDLE_MANAGEMENT: u8 = 3;
/// The size of the 8051's code memory.
pub const CODE_SIZE: usize = 32 << 10;

/// The size of the 8051's data memory.
pub const DATA_SIZE: usize = 4 << 10;

rhfi_bits::codes! {
    /// What the host can ask of the 8051.
    pub enum Command: u8 {
        LoadConfig = 1,
        /// The data's low byte is a [`Phy`].
        ChangeState = 3,
        SendIdleMessage = 4,
        LcbAccess = 5,
        ReadIdleMessage = 6,
        ReadLcb = 7,
        WriteLcb = 8,
    }

    /// The state that a port tells its neighbour that it has reached.
    pub enum Announcement: u8 {
        Armed = 1,
        Active = 2,
    }

    /// The physical states of the port.
    pub enum Phy: u8 {
        Polling = 0x20,
        Disabled = 0x30,
        /// The host must read the peer's capabilities and ask for `LinkUp`.
        VerifyCap = 0x46,
        /// Waiting for the peer's host to do the same.
        Configuring = 0x48,
        LinkUp = 0x50,
        Offline = 0x90,
    }

    /// The 32-bit settings in the 8051's data memory. The host writes them with
    /// [`Command::LoadConfig`] and reads them from the memory.
    pub enum Setting: u8 {
        TxSettings = 0x06,
        LocalPhy = 0x07,
        LocalFabric = 0x08,
        LocalLinkMode = 0x09,
        LocalDevice = 0x0a,
        HostInterface = 0x0b,
        LocalInfo = 0x0c,
        RemoteInfo = 0x0d,
        Version = 0x0e,
        RemotePhy = 0x0f,
        RemoteFabric = 0x10,
        RemoteLinkMode = 0x11,
        LinkQuality = 0x14,
        RemoteDevice = 0x15,
        LinkDown = 0x16,
    }
}

/// Where setting `field` of `lane` is in the 8051's data memory.
pub const fn setting_address(field: u8, lane: u8) -> usize {
    const GENERAL_FIELDS: usize = 0x17;
    const LANE_FIELDS: usize = 8;

    let first = match lane {
        GENERAL.. => 0,
        lane => GENERAL_FIELDS.wrapping_add(LANE_FIELDS.wrapping_mul(lane as usize)),
    };
    first
        .wrapping_add(field as usize)
        .wrapping_mul(size_of::<u32>())
}

impl Setting {
    /// Where the setting is in the 8051's data memory.
    pub const fn address(self) -> usize {
        setting_address(self.raw(), GENERAL)
    }
}
