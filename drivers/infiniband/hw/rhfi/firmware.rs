// SPDX-License-Identifier: GPL-2.0

//! The firmware files, and their way into the chip, which checks their signatures.

use crate::{
    chip::Chip,
    sbus::{Burst, Sbus, SerDes},
};
use kernel::{
    firmware::Firmware,
    prelude::*,
    time::{delay::udelay, Delta},
};
use rhfi_chip::{
    firmware::{ctrl, error, words, Image, Kind, RsaCommand, RsaStatus, SBUS_MASTER},
    Reg, REG_SIZE,
};

const RSA_TIMEOUT: Delta = Delta::from_millis(100);

/// A register of an SBus receiver, and a value for it.
type Write = (u8, u32);

/// What surrounds the code of an image that goes over the SBus.
struct Recipe {
    kind: Kind,
    /// Resets the processor and opens its memory.
    open: &'static [Write],
    /// Closes the memory again.
    close: &'static [Write],
    /// Starts the processor, once the signature has passed.
    start: &'static [Write],
}

const FABRIC: Recipe = Recipe {
    kind: Kind::Fabric,
    open: &[(0x07, 0x11), (0x07, 0x10), (0x00, 0x4000_0000)],
    close: &[(0x00, 0), (0x0b, 0xc_0000)],
    start: &[(0x07, 0x2), (0x08, 0)],
};

const SBUS: Recipe = Recipe {
    kind: Kind::Sbus,
    open: &[(0x01, 0xc0), (0x01, 0x240), (0x03, 0x8000_0000)],
    close: &[(0x01, 0x40), (0x16, 0xc_0000)],
    start: &[(0x01, 0x140)],
};

/// This image waits in the SBus controller's memory until the gasket copies it.
const PCIE: Recipe = Recipe {
    kind: Kind::Pcie,
    open: &[(0x05, 0x1), (0x01, 0xd40)],
    close: &[(0x01, 0x140), (0x05, 0)],
    start: &[],
};

/// All four files, each with a sound layout.
pub(crate) struct Images(KVec<(Kind, Firmware)>);

impl Images {
    pub(crate) fn request(chip: &Chip) -> Result<Self> {
        let mut files = KVec::new();
        for kind in Kind::ALL {
            let (pdev, name) = (chip.device(), kind.file_name());
            let file = Firmware::request_nowarn(name, pdev.as_ref()).inspect_err(|error| {
                dev_err!(pdev, "cannot read the firmware {name}: {error:?}\n")
            })?;
            if let Err(flaw) = Image::parse(file.data()) {
                dev_err!(pdev, "the firmware {name} is damaged: {flaw}\n");
                return Err(EINVAL);
            }
            files.push((kind, file), GFP_KERNEL)?;
        }
        Ok(Self(files))
    }

    /// Has `write` put the code of `kind` in its place, and the chip check it on the way.
    pub(crate) fn load(
        &self,
        chip: &Chip,
        kind: Kind,
        write: impl FnOnce(&[u8]) -> Result,
    ) -> Result {
        let (_, file) = self
            .0
            .iter()
            .find(|(other, _)| *other == kind)
            .ok_or(ENOENT)?;
        let image = Image::parse(file.data()).map_err(|_| EINVAL)?;
        chip.write_bytes(Reg::MiscCfgRsaModulus, image.modulus);
        chip.write_bytes(Reg::MiscCfgRsaR2, image.r2);
        chip.write_bytes(|_| Reg::MiscCfgRsaMu, image.mu);
        chip.write_bytes(|_| Reg::MiscCfgShaPreload, image.header);
        write(image.code)?;
        chip.write_bytes(Reg::MiscCfgRsaSignature, image.signature);

        let status = |value| RsaStatus::from_raw(ctrl::RSA_STATUS.get(value));
        chip.write(Reg::MiscCfgRsaCmd, RsaCommand::Init.raw());
        chip.wait("the RSA engine", Reg::MiscCfgFwCtrl, RSA_TIMEOUT, |value| {
            status(value) == Some(RsaStatus::Idle)
        })?;
        chip.write(Reg::MiscCfgRsaCmd, RsaCommand::Start.raw());
        let verdict = chip.wait(
            "the check of a signature",
            Reg::MiscCfgFwCtrl,
            RSA_TIMEOUT,
            |value| status(value) >= Some(RsaStatus::Passed),
        )?;

        let errors = chip.read(Reg::MiscErrStatus);
        chip.write(
            Reg::MiscErrClear,
            error::KEY_MISMATCH.mask() | error::NOT_AUTHENTIC.mask(),
        );
        if status(verdict) == Some(RsaStatus::Passed) {
            return Ok(());
        }
        let cause = if error::KEY_MISMATCH.get(errors) {
            "an unknown key"
        } else {
            "a wrong signature"
        };
        dev_err!(
            chip.device(),
            "the chip refuses the firmware {}: it has {cause}\n",
            kind.file_name()
        );
        Err(EINVAL)
    }

    fn load_over_sbus(
        &self,
        chip: &Chip,
        bus: &Burst<'_>,
        receiver: u8,
        recipe: &Recipe,
    ) -> Result {
        let run = |writes: &[Write]| {
            for &(register, value) in writes {
                bus.write(receiver, register, value);
                // A reset must last for some cycles of the bus's slow clock.
                udelay(Delta::from_micros(1));
            }
        };
        let port = recipe.kind.sbus_port().ok_or(EINVAL)?;
        self.load(chip, recipe.kind, |code| {
            run(recipe.open);
            words::<{ REG_SIZE / 2 }>(code)
                .for_each(|dword| bus.write(receiver, port, dword as u32));
            run(recipe.close);
            Ok(())
        })?;
        run(recipe.start);
        Ok(())
    }

    /// Loads the SerDes of the link.
    pub(crate) fn load_fabric(&self, chip: &Chip) -> Result {
        Sbus::acquire(chip)?.burst(|bus| {
            bus.join_broadcast(&SerDes::FABRIC);
            self.load_over_sbus(chip, bus, SerDes::FABRIC.broadcast(chip), &FABRIC)
        })
    }

    /// Loads what the gasket needs to train the PCIe link.
    pub(crate) fn load_pcie(&self, sbus: &Sbus<'_>) -> Result {
        sbus.burst(|bus| {
            self.load_over_sbus(sbus.chip, bus, SBUS_MASTER, &SBUS)?;
            bus.join_broadcast(&SerDes::PCIE);
            self.load_over_sbus(sbus.chip, bus, SBUS_MASTER, &PCIE)
        })
    }
}
