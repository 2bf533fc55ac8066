// SPDX-License-Identifier: MIT

//! Firmware, resets and the way to 8 GT/s.

use crate::rig::Rig;
use proptest::prelude::*;
use rhfi_chip::{
    firmware::{Image, Kind, EXPONENT_LEN, HEADER_LEN, KEY_LEN},
    pcie::{config, equalization, gasket, swing, Preset, Tuning},
    Reg, Variant,
};
use rhfi_fabric::{standin, Adapter};

const DEVICE_CONTROL: usize = 0x78;
const LINK_CONTROL2: usize = 0xa0;

/// Takes every step of the transition but `skip`, and returns the generation that results.
fn train(rig: &mut Rig, variant: Variant, preset: Preset, skip: &str) -> u8 {
    let tuning = Tuning::of(variant);
    if skip != "firmware" {
        assert!([Kind::Sbus, Kind::Pcie]
            .iter()
            .all(|&kind| rig.load(kind, &standin::image(kind))));
    }
    if skip != "swing" {
        rig.configure(
            config::SWING,
            swing::FULL.put(tuning.full_swing) | swing::LOW_FREQUENCY.put(tuning.low_frequency),
        );
    }
    rig.configure(config::PRESET_INDEX, preset.get().into());
    rig.configure(config::COEFFICIENTS, tuning.coefficients(preset));
    rig.configure(
        config::EQUALIZATION,
        equalization::PRESETS.put(1 << preset.get()),
    );
    if skip != "target" {
        rig.configure(LINK_CONTROL2, 3);
    }
    if skip != "gasket" {
        rig.write(
            Reg::AsicPcieSdHostCmd,
            gasket::HFIS.put(1) | gasket::AT_BUS_RESET.mask(),
        );
    }
    rig.with(Adapter::reset_bus);
    rig.with(|adapter| adapter.stats().pcie_generation)
}

#[test]
fn every_preset_of_both_variants_trains() {
    for (index, variant) in [Variant::Discrete, Variant::Integrated]
        .into_iter()
        .enumerate()
    {
        for preset in Preset::all() {
            let mut rig = Rig::powered();
            assert_eq!(train(rig.at(index), variant, preset, ""), 3);
            assert_eq!(
                rig.with(|adapter| adapter.stats().pcie_pset),
                Some(preset.get())
            );
        }
    }
}

#[test]
fn no_step_of_the_transition_can_be_left_out() {
    for skip in ["firmware", "swing", "target", "gasket"] {
        assert_eq!(
            train(
                &mut Rig::powered(),
                Variant::Discrete,
                Preset::new(2).unwrap(),
                skip
            ),
            2,
            "{skip}"
        );
    }
}

#[test]
fn a_function_reset_spares_what_the_two_hfis_share() {
    let mut rig = Rig::powered();
    rig.write(Reg::CceScratch(0), 1);
    rig.write(Reg::AsicCfgScratch(0), 2);
    rig.configure(DEVICE_CONTROL, 1 << 15);
    assert_eq!(
        (
            rig.read(Reg::CceScratch(0)),
            rig.read(Reg::AsicCfgScratch(0))
        ),
        (0, 2)
    );
}

proptest! {
    #[test]
    fn a_flipped_bit_in_the_firmware_is_found(kind in 0..4usize, at: prop::sample::Index, bit in 0..8) {
        let kind = Kind::ALL[kind];
        let mut file = standin::image(kind);
        let at = at.index(file.len());
        // The chip has its own exponent.
        prop_assume!(!(HEADER_LEN + KEY_LEN..HEADER_LEN + KEY_LEN + EXPONENT_LEN).contains(&at));
        file[at] ^= 1u8 << bit;
        prop_assert!(Image::parse(&file).is_err() || !Rig::powered().load(kind, &file));
    }
}
