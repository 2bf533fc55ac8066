// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The PCIe link's way to 8 GT/s.
//!
//! The chip powers up at 5 GT/s. To go faster, its PCIe SerDes need firmware, which the "gasket"
//! logic copies into them while the link is down for a bus reset.

use crate::Variant;

/// Registers in PCI configuration space.
pub mod config {
    /// Errors seen on each lane; writing a bit clears it.
    pub const LANE_ERRORS: usize = 0x150;
    /// See [`low_power`](super::low_power).
    pub const LOW_POWER: usize = 0x708;
    /// See [`gen3`](super::gen3).
    pub const GEN3: usize = 0x890;
    /// See [`swing`](super::swing).
    pub const SWING: usize = 0x894;
    /// The [`coefficients`](super::coefficients) of the preset in [`PRESET_INDEX`].
    pub const COEFFICIENTS: usize = 0x898;
    /// The preset that [`COEFFICIENTS`] shows.
    pub const PRESET_INDEX: usize = 0x89c;
    /// Bit 0 says that the last coefficients break the PCIe rules.
    pub const COEFFICIENT_STATUS: usize = 0x8a4;
    /// See [`equalization`](super::equalization).
    pub const EQUALIZATION: usize = 0x8a8;
}

rhfi_bits::fields! {
    /// [`config::LOW_POWER`](super::config::LOW_POWER).
    low_power {
        ENTRY_COUNT: u8 = 31:24;
    }

    /// [`config::GEN3`](super::config::GEN3).
    gen3 {
        EIEOS_COUNT: bool = 10;
    }

    /// [`config::SWING`](super::config::SWING).
    swing {
        LOW_FREQUENCY: u8 = 5:0;
        FULL: u8 = 11:6;
    }

    /// [`config::COEFFICIENTS`](super::config::COEFFICIENTS).
    coefficients {
        PRE: u8 = 5:0;
        CURSOR: u8 = 11:6;
        POST: u8 = 17:12;
    }

    /// [`config::EQUALIZATION`](super::config::EQUALIZATION).
    equalization {
        EXIT_PHASES_2_3: bool = 4;
        NO_2MS_LIMIT: bool = 5;
        /// A bit for each preset to ask the other end for.
        PRESETS: u16 = 18:8;
    }

    /// [`Reg::CcePcieCtrl`](crate::Reg::CcePcieCtrl).
    ctrl {
        LANES: u8 = 5:0;
        /// The transmit margin at 8 GT/s, and whether it applies.
        MARGIN: u8 = 11:8;
        /// The same at the lower speeds.
        SLOW_MARGIN: u8 = 15:12;
    }

    /// [`Reg::AsicPcieSdHostCmd`](crate::Reg::AsicPcieSdHostCmd).
    gasket {
        /// A bit for each HFI to arm.
        HFIS: u8 = 1:0;
        RECEIVER: u8 = 9:2;
        AT_BUS_RESET: bool = 10;
        DELAY_MICROS: u32 = 31:12;
    }

    /// [`Reg::AsicPcieSdHostStatus`](crate::Reg::AsicPcieSdHostStatus).
    gasket_status {
        /// A bit for each HFI whose firmware has been copied.
        HFIS: u8 = 1:0;
        ERROR: u8 = 4:2;
    }

    /// An entry of [`Reg::AsicPcieSdIntrptList`](crate::Reg::AsicPcieSdIntrptList): a command
    /// that the gasket gives the SerDes. Zero ends the list.
    serdes_command {
        DATA: u16 = 15:0;
        CODE: u16 = 31:16;
    }
}

/// One of PCIe's transmitter equalization presets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preset(u8);

impl Preset {
    /// The number of presets.
    pub const COUNT: usize = 11;

    /// Preset `number`, if there is one.
    pub fn new(number: u32) -> Option<Self> {
        Self::all().find(|preset| u32::from(preset.0) == number)
    }

    /// Every preset.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    /// The preset's number.
    pub const fn get(self) -> u8 {
        self.0
    }

    fn of<T: Copy + Default>(self, table: &[T; Self::COUNT]) -> T {
        table.get(usize::from(self.0)).copied().unwrap_or_default()
    }
}

/// The analog settings of a [`Variant`].
#[derive(Debug)]
pub struct Tuning {
    /// The preset to use unless told otherwise.
    pub default_preset: Preset,
    /// For [`swing::FULL`].
    pub full_swing: u8,
    /// For [`swing::LOW_FREQUENCY`].
    pub low_frequency: u8,
    pre: [u8; Preset::COUNT],
    post: [u8; Preset::COUNT],
    /// DC gain, low-frequency gain, high-frequency gain and bandwidth, from the top byte down.
    ctle: [u32; Preset::COUNT],
}

impl Tuning {
    /// The settings of `variant`.
    pub const fn of(variant: Variant) -> &'static Self {
        match variant {
            Variant::Discrete => &Self {
                default_preset: Preset(2),
                full_swing: 24,
                low_frequency: 8,
                pre: [0, 0, 0, 0, 0, 2, 3, 2, 3, 4, 0],
                post: [6, 4, 5, 3, 0, 0, 0, 5, 3, 0, 8],
                ctle: [
                    0x480b0404, 0x60050f0a, 0x50090606, 0x68050f0a, 0x80050f0a, 0x70050f0a,
                    0x68050f0a, 0x380f0000, 0x48090606, 0x60050f0a, 0x380f0000,
                ],
            },
            Variant::Integrated => &Self {
                default_preset: Preset(6),
                full_swing: 29,
                low_frequency: 9,
                pre: [0, 0, 0, 0, 0, 3, 4, 3, 3, 5, 0],
                post: [7, 5, 6, 4, 0, 0, 0, 6, 4, 0, 10],
                ctle: [
                    0x380f0000, 0x380f0000, 0x380f0000, 0x380f0000, 0x580a0505, 0x480a0505,
                    0x400a0505, 0x380f0000, 0x380f0000, 0x38090606, 0x380e0101,
                ],
            },
        }
    }

    /// The value of [`config::COEFFICIENTS`] for `preset`.
    pub fn coefficients(&self, preset: Preset) -> u64 {
        let (pre, post) = (preset.of(&self.pre), preset.of(&self.post));
        let cursor = self.full_swing.saturating_sub(pre).saturating_sub(post);
        coefficients::PRE.put(pre) | coefficients::CURSOR.put(cursor) | coefficients::POST.put(post)
    }

    /// The gasket's list of SerDes commands, with its end. With `static_ctle` the receiver's
    /// equalizer is fixed to suit `preset`, and otherwise it adapts.
    pub fn serdes_commands(&self, preset: Preset, static_ctle: bool) -> impl Iterator<Item = u64> {
        const RX_EQUALIZER: u16 = 0x26;
        let command = |code, data| serdes_command::CODE.put(code) | serdes_command::DATA.put(data);

        let always = [
            command(0x06, 0x0050),
            command(RX_EQUALIZER, if static_ctle { 0x5b09 } else { 0x5b01 }),
            command(RX_EQUALIZER, 0x5202),
        ];
        let ctle = [0x02, 0x01, 0x00, 0x55]
            .into_iter()
            .zip(preset.of(&self.ctle).to_be_bytes())
            .filter(move |_| static_ctle)
            .map(move |(setting, value)| {
                command(RX_EQUALIZER, u16::from_be_bytes([setting, value]))
            });
        always.into_iter().chain(ctle).chain([0])
    }
}
