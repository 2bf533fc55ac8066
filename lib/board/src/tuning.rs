// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the 8051 and an active module are told before each Polling. The figures and thresholds are
//! those of hfi1's `tune_serdes` and of what that calls.

use crate::{
    platform::{PlatformConfig, PortType, RxPreset, TxPreset},
    qsfp::{self, *},
};
use core::time::Duration;

/// A copper cable that claims more than this many dB has not been measured.
const MAX_CABLE_ATTEN: u8 = 36;
/// The modules up to this power class always run their CDR, and need [`LOW_POWER_AOC`].
const LOW_POWER_CLASS: u8 = 3;
/// The highest power class that needs no [`lower::HIGH_POWER_CLASS`].
const STANDARD_POWER_CLASS: u8 = 4;
/// The SerDes setting for such a module. hfi1 says that it was found by trial.
const LOW_POWER_AOC: u8 = 0xe;
/// How long a module takes to leave its low power mode.
const POWER_UP_TIME: Duration = Duration::from_millis(300);

const LOWER_HALF: u8 = 0x0f;
const UPPER_HALF: u8 = 0xf0;

rhfi_bits::codes! {
    /// How the 8051 is to tune the SerDes.
    pub enum Method: u8 {
        Passive = 0,
        Active = 1,
        Unknown = 2,
    }

    /// Why a port stays Offline. The codes are those of Omni-Path's LinkDownReason.
    pub enum Refusal: u8 {
        Disconnected = 49,
        NoModule = 50,
        NoChassis = 52,
        PowerPolicy = 56,
        SpeedPolicy = 57,
    }
}

impl Refusal {
    /// The reason in words.
    pub const fn text(self) -> &'static str {
        match self {
            Self::Disconnected => "the board does not connect this port",
            Self::NoModule => "there is no QSFP module",
            Self::NoChassis => "nothing is at the backplane's other end",
            Self::PowerPolicy => "the QSFP module needs more power than the board has for it",
            Self::SpeedPolicy => "the QSFP module is too slow for the link's speed",
        }
    }
}

/// What the port's presence pin and its module show.
#[derive(Clone, Copy, Debug)]
pub enum Cage<'a> {
    /// The pin is high.
    Empty,
    /// The pin is low, and no serial ID has been read.
    Occupied,
    /// A module with this serial ID.
    Module(&'a SerialId),
}

/// The settings for one link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// The method.
    pub method: Method,
    /// The attenuation that the SerDes must overcome, in dB.
    pub channel_loss: u8,
    /// Whether the module has CDR.
    pub has_cdr: bool,
    /// Whether it has programmable equalization or emphasis.
    pub has_eq: bool,
    /// The board's presets, if the module is active.
    pub presets: Option<(TxPreset, RxPreset)>,
    /// A further SerDes setting for some active modules, or zero.
    pub low_power: u8,
}

impl Tuning {
    /// For a board or a cable of which nothing is known. A short copper link may still train.
    pub const UNTUNED: Self = Self {
        method: Method::Unknown,
        channel_loss: 0,
        has_cdr: false,
        has_eq: false,
        presets: None,
        low_power: 0,
    };

    /// The settings for 25 Gb/s, or without `full_speed` for 12.5 Gb/s.
    pub fn new(board: &PlatformConfig, cage: Cage<'_>, full_speed: bool) -> Result<Self, Refusal> {
        let passive = Self {
            method: Method::Passive,
            channel_loss: board.local_atten.saturating_add(board.remote_atten),
            ..Self::UNTUNED
        };
        let module = match (board.port_type, cage) {
            (PortType::Disconnected, _) => return Err(Refusal::Disconnected),
            (PortType::Variable, Cage::Empty) => return Err(Refusal::NoChassis),
            (PortType::Fixed | PortType::Variable, _) => return Ok(passive),
            (PortType::Qsfp, Cage::Empty) => return Err(Refusal::NoModule),
            (PortType::Qsfp, Cage::Occupied) => return Ok(Self::UNTUNED),
            (PortType::Qsfp, Cage::Module(module)) => module,
        };
        let [cdr, eq] = [id::EXTENDED_IDENTIFIER, id::EQ_OPTIONS].map(|at| module.byte(at).into());
        let known = Self {
            has_cdr: extended::RX_CDR.get(cdr) || extended::TX_CDR.get(cdr),
            has_eq: eq_options::RX_EMPHASIS.get(eq) || eq_options::TX_EQ.get(eq),
            ..passive
        };
        match module.technology() {
            Err(_) => Ok(Self::UNTUNED),
            Ok(Technology::Active) => known.for_active(board, module, full_speed),
            Ok(Technology::Passive) => {
                let at = if full_speed {
                    id::ATTEN_25G
                } else {
                    id::ATTEN_12G
                };
                let cable = Some(module.byte(at)).filter(|it| (1..=MAX_CABLE_ATTEN).contains(it));
                let cable = cable.unwrap_or(board.default_atten);
                Ok(Self {
                    channel_loss: known.channel_loss.saturating_add(cable),
                    ..known
                })
            }
        }
    }

    fn for_active(
        self,
        board: &PlatformConfig,
        module: &SerialId,
        full_speed: bool,
    ) -> Result<Self, Refusal> {
        let fast_enough = match full_speed {
            true => module.byte(id::EXTENDED_BIT_RATE) >= (25_000 / 250) as u8,
            false => module.byte(id::BIT_RATE) >= (12_500 / 100) as u8,
        };
        if module.power_class() > board.max_power_class {
            return Err(Refusal::PowerPolicy);
        }
        if !fast_enough {
            return Err(Refusal::SpeedPolicy);
        }
        let tx = match eq_options::TX_EQ.get(module.byte(id::EQ_OPTIONS).into()) {
            true => board.tx_preset_eq,
            false => board.tx_preset_no_eq,
        };
        let low_power = module.power_class() <= LOW_POWER_CLASS;
        // The module ends the channel, so only the board's own loss counts.
        Ok(tx
            .zip(board.rx_preset)
            .map_or(Self::UNTUNED, |presets| Self {
                method: Method::Active,
                channel_loss: board.local_atten,
                presets: Some(presets),
                low_power: if low_power { LOW_POWER_AOC } else { 0 },
                ..self
            }))
    }

    /// Powers an active module up and gives it the presets, with its transmitters off meanwhile.
    /// The outcome does not depend on what it was told before. Any other module is left alone.
    pub fn configure(&self, bus: &mut impl Bus, module: &SerialId) -> Result<(), NoAnswer> {
        let Some((tx, rx)) = &self.presets else {
            return Ok(());
        };
        qsfp::enable_tx(bus, false)?;
        power_up(bus, module.power_class())?;
        set_cdr(bus, module, tx, rx)?;
        if module.paged {
            module.select(bus, settings::PAGE)?;
            equalize(bus, module.byte(id::EQ_OPTIONS).into(), tx, rx)?;
        }
        qsfp::enable_tx(bus, true)
    }

    /// Whether `module` has been reset since [`Self::configure`], and so gives no light. One that needs
    /// no more than the lowest power does, and only fails to train.
    pub fn is_lost(&self, bus: &mut impl Bus, module: &SerialId) -> Result<bool, NoAnswer> {
        Ok(self.presets.is_some()
            && module.power_class() > 1
            && get(bus, lower::POWER_CONTROL)? & lower::POWER_OVERRIDE == 0)
    }
}

fn power_up(bus: &mut impl Bus, power_class: u8) -> Result<(), NoAnswer> {
    let old = get(bus, lower::POWER_CONTROL)?;
    let mut new = old & !lower::POWER_SET | lower::POWER_OVERRIDE;
    if power_class > STANDARD_POWER_CLASS {
        new |= lower::HIGH_POWER_CLASS;
    }
    if power_class > 1 && new != old {
        set(bus, lower::POWER_CONTROL, new)?;
        bus.delay(POWER_UP_TIME);
    }
    Ok(())
}

fn set_cdr(
    bus: &mut impl Bus,
    module: &SerialId,
    tx: &TxPreset,
    rx: &RxPreset,
) -> Result<(), NoAnswer> {
    let [has, can] = [id::EXTENDED_IDENTIFIER, id::CDR_OPTIONS].map(|at| module.byte(at).into());
    let always = (module.power_class() <= LOW_POWER_CLASS).then_some(true);
    let mut control = get(bus, lower::CDR_CONTROL)?;
    for (cdr, switch, preset, lanes) in [
        (extended::TX_CDR, cdr_options::TX, tx.cdr, UPPER_HALF),
        (extended::RX_CDR, cdr_options::RX, rx.cdr, LOWER_HALF),
    ] {
        match always
            .or(preset)
            .filter(|_| cdr.get(has) && switch.get(can))
        {
            Some(true) => control |= lanes,
            Some(false) => control &= !lanes,
            None => {}
        }
    }
    set(bus, lower::CDR_CONTROL, control)
}

/// Gives each of the settings that the module has the preset's value, or the nearest that it takes.
fn equalize(
    bus: &mut impl Bus,
    options: u64,
    tx: &TxPreset,
    rx: &RxPreset,
) -> Result<(), NoAnswer> {
    if eq_options::TX_ADAPTIVE_EQ.get(options) {
        let adaptive = get(bus, settings::TX_ADAPTIVE_EQ)?;
        set(bus, settings::TX_ADAPTIVE_EQ, adaptive & UPPER_HALF)?;
    }
    let (maxima, amplitudes) = (get(bus, settings::MAXIMA)?, get(bus, settings::AMPLITUDES)?);
    let eq = tx.eq.map(|eq| eq.min(maxima >> 4));
    let emphasis = rx.emphasis.map(|it| it.min(maxima & LOWER_HALF));
    // An amplitude that the module lacks becomes its greatest.
    let offered = || (0..4).filter(|amplitude| (amplitudes >> amplitude) & 1 != 0);
    let nearest = |wanted| offered().find(|&it| it == wanted).or(offered().next_back());
    let amplitude = rx.amplitude.and_then(nearest);
    for (option, offset, value) in [
        (eq_options::TX_EQ, settings::TX_EQ, eq),
        (eq_options::RX_EMPHASIS, settings::RX_EMPHASIS, emphasis),
        (eq_options::RX_AMPLITUDE, settings::RX_AMPLITUDE, amplitude),
    ] {
        if let Some(value) = value.filter(|_| option.get(options)) {
            for offset in [offset, offset.saturating_add(1)] {
                set(bus, offset, (value << 4) | value)?;
            }
        }
    }
    Ok(())
}
