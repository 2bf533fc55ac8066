// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The states and rates of a link.

rhfi_bits::codes! {
    /// The logical state of a port: PortInfo's PortState.
    pub enum PortState: u8 {
        /// No link.
        Down = 1,
        /// Only SMPs pass.
        Init = 2,
        /// Data may arrive, but not leave.
        Armed = 3,
        /// Everything passes.
        Active = 4,
    }

    /// The physical state of a port: PortInfo's PortPhysicalState.
    pub enum PhysState: u8 {
        /// Looking for a neighbour.
        Polling = 2,
        /// Switched off by management.
        Disabled = 3,
        /// Agreeing on a rate with the neighbour.
        Training = 4,
        /// Trained.
        LinkUp = 5,
    }

    /// The link width: the number of physical lanes in use.
    pub enum Width: u8 {
        X1 = 1,
        X2 = 2,
        X3 = 3,
        X4 = 4,
    }

    /// The link speed: the rate of a physical lane. The codes are bits of Omni-Path's speed masks.
    pub enum Speed: u8 {
        /// 12.5 Gb/s.
        Gbps12_5 = 1,
        /// 25 Gb/s.
        Gbps25 = 2,
    }

    /// The maximum transfer unit (MTU): the largest payload of a packet.
    pub enum Mtu: u8 {
        Bytes256 = 1,
        Bytes512 = 2,
        Bytes1024 = 3,
        Bytes2048 = 4,
        Bytes4096 = 5,
    }

    /// An [`Mtu`], or one of the two larger ones that Omni-Path adds.
    #[doc(alias = "opa_mtu")]
    pub enum OpaMtu: u8 {
        Bytes256 = 1,
        Bytes512 = 2,
        Bytes1024 = 3,
        Bytes2048 = 4,
        Bytes4096 = 5,
        Bytes8192 = 6,
        Bytes10240 = 7,
    }
}

impl Width {
    /// The mask of every width.
    pub const ANY: u8 = 0b1111;

    /// The width's bit in Omni-Path's width masks.
    pub const fn bit(self) -> u8 {
        (1 << self.raw()) >> 1
    }

    /// The widest width in `mask`.
    pub fn widest(mask: u8) -> Option<Self> {
        [Self::X4, Self::X3, Self::X2, Self::X1]
            .into_iter()
            .find(|width| mask & width.bit() != 0)
    }
}

impl Speed {
    /// The mask of every speed.
    pub const ANY: u8 = Self::Gbps12_5.raw() | Self::Gbps25.raw();

    /// The fastest speed in `mask`.
    pub fn fastest(mask: u8) -> Option<Self> {
        [Self::Gbps25, Self::Gbps12_5]
            .into_iter()
            .find(|speed| mask & speed.raw() != 0)
    }
}

impl Mtu {
    /// The size in bytes.
    pub const fn bytes(self) -> usize {
        128 << self.raw()
    }
}

impl OpaMtu {
    /// The size in bytes.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Bytes10240 => 10240,
            _ => 128 << self.raw(),
        }
    }

    /// The largest of InfiniBand's MTUs that is no larger.
    pub fn to_ib(self) -> Mtu {
        Mtu::from_raw(self.raw()).unwrap_or(Mtu::Bytes4096)
    }
}

impl From<Mtu> for OpaMtu {
    fn from(mtu: Mtu) -> Self {
        Self::from_raw(mtu.raw()).unwrap_or(Self::Bytes4096)
    }
}

/// The width and speed that a link runs at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkRate {
    /// The physical lanes in use.
    pub width: Width,
    /// The rate of each physical lane.
    pub speed: Speed,
}

impl core::fmt::Display for LinkRate {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let speed = match self.speed {
            Speed::Gbps12_5 => "12.5",
            Speed::Gbps25 => "25",
        };
        write!(f, "{}X at {speed} Gb/s", self.width.raw())
    }
}

impl LinkRate {
    /// 4X at 25 Gb/s.
    pub const FULL: Self = Self {
        width: Width::X4,
        speed: Speed::Gbps25,
    };
}
