// SPDX-License-Identifier: MIT

//! The options of `scripts/lab run`.

use anyhow::{bail, ensure, Result};
use clap::{value_parser, Parser, ValueEnum};
use rhfi_fabric::clock::Scale;
use std::{ffi::OsString, num::NonZeroU32, path::PathBuf};

/// The test kernels' `CONFIG_NR_CPUS`.
const MAX_CPUS: i64 = 16;
const MAX_MEMORY_MIB: u32 = 256 << 10;
/// The user contexts of each adapter with `--psm`.
const USER_CONTEXTS: u8 = 4;

/// Boot guests on an emulated fabric and run a command in the first
#[derive(Parser)]
#[command(name = "run", bin_name = "rhfi-lab run")]
pub(crate) struct Options {
    /// One guest has two adapters; more have one each
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u8).range(1..=16))]
    pub(crate) guests: u8,
    /// The driver to load: one for all guests, or a comma list with one for each
    #[arg(long, value_delimiter = ',', default_value = "rust")]
    driver: Vec<Driver>,
    /// The driver's module parameters, as 'a=1 b=2'
    #[arg(long, default_value = "", hide_default_value = true)]
    pub(crate) params: String,
    /// Whose firmware images the guests have; real fetches Debian's non-free firmware-intel-misc
    #[arg(long, default_value = "standin")]
    firmware: Firmware,
    /// Make a single guest's two adapters the two HFIs of one such ASIC
    /// [default: a discrete and an integrated ASIC]
    #[arg(long, value_name = "VARIANT")]
    pub(crate) asic: Option<Asic>,
    /// The subnet manager [default: opensm; opafm with the C driver]
    #[arg(long)]
    sm: Option<Sm>,
    /// An ibsim net file or ibnetdiscover dump, whose first adapters the guests take
    /// [default: adapters cabled in pairs]
    #[arg(long, value_name = "FILE")]
    pub(crate) topology: Option<PathBuf>,
    /// Bring IPoIB up: guest K is guestK-ib, at 10.1.0.K+1
    #[arg(long)]
    pub(crate) ipoib: bool,
    /// Let the guests use PSM2: user contexts, the partition 0x8001, and a patch for the C driver
    #[arg(long)]
    pub(crate) psm: bool,
    /// Further Debian packages for the guests
    #[arg(long, value_name = "A,B")]
    packages: Vec<String>,
    /// Whose dimlib.ko to load with the driver
    #[arg(long, default_value = "rust")]
    pub(crate) dimlib: Dimlib,
    /// The kernel to boot; debug has KASAN, lockdep, kmemleak and DMA checks, and debian is
    /// Debian's own binary
    #[arg(long, default_value = "fast")]
    pub(crate) kernel: Kernel,
    /// Build that kernel from this tree or tarball of Linux, not from Debian's source
    #[arg(long, value_name = "PATH")]
    kernel_source: Option<PathBuf>,
    /// Build that kernel with the options in this fragment of a configuration too
    #[arg(long, value_name = "FILE")]
    kconfig: Vec<PathBuf>,
    /// More words for the kernel's command line
    #[arg(
        long,
        value_name = "WORDS",
        default_value = "",
        hide_default_value = true
    )]
    pub(crate) append: String,
    /// Each guest's CPUs [default: 2; 1 with --accel icount]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=MAX_CPUS))]
    cpus: Option<u8>,
    /// Each guest's memory [default: 1024; 2048 with --kernel debug]
    #[arg(long, value_name = "MIB")]
    memory: Option<u32>,
    /// Put the adapters behind an Intel IOMMU
    #[arg(long)]
    pub(crate) iommu: bool,
    /// Hold the driver's probe until 'rhfi-lab gdb' has attached
    #[arg(long)]
    pub(crate) gdb: bool,
    /// One more argument for each guest's QEMU; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    pub(crate) qemu_arg: Vec<OsString>,
    /// How QEMU runs the guests' code
    #[arg(long, default_value = "tcg")]
    pub(crate) accel: Accel,
    /// How many times slower than the real chip's the emulated clock runs
    #[arg(long, value_name = "N", default_value_t = Scale::DEFAULT.0)]
    pub(crate) clock_scale: NonZeroU32,
    /// Fail if a driver has broken a rule of the chip
    #[arg(long)]
    pub(crate) strict: bool,
    /// The seed of the chips' delays
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
    /// Record the cables' packets in a pcap file, for Wireshark
    #[arg(long, value_name = "FILE")]
    pub(crate) capture: Option<PathBuf>,

    /// Show the guests' consoles and the emulator's whole log on stderr
    #[arg(long, short)]
    pub(crate) verbose: bool,
    /// Only check the options
    #[arg(long, hide = true)]
    pub(crate) check: bool,
    /// Run no command, and stay until told to stop
    #[arg(long, hide = true)]
    pub(crate) stay: bool,
    /// The program and its arguments [default: a shell]
    #[arg(last = true)]
    pub(crate) command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Driver {
    Rust,
    C,
    None,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Sm {
    Opensm,
    Opafm,
    Rhfi,
    None,
}

#[derive(Clone, Copy, ValueEnum)]
enum Firmware {
    Standin,
    Real,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Asic {
    Discrete,
    Integrated,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Dimlib {
    Rust,
    C,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Kernel {
    Fast,
    Debug,
    Debian,
}

impl Kernel {
    /// The least memory, in MiB, in which it brings either driver and its SM up.
    fn least_memory(self) -> u32 {
        match self {
            Self::Fast => 384,
            Self::Debian => 512,
            Self::Debug => 1024,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Accel {
    Tcg,
    Kvm,
    /// TCG, with a clock that counts instructions
    Icount,
}

/// `value` as the user writes it.
pub(crate) fn word(value: impl ValueEnum) -> String {
    value
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default()
}

impl Options {
    /// Refuses options that do not go together.
    pub(crate) fn check(&self) -> Result<()> {
        let (drivers, sm) = (self.drivers()?, self.sm()?);
        let (memory, least) = (self.memory(), self.kernel.least_memory());
        ensure!(
            memory >= least,
            "--memory {memory} is too little: the {} kernel needs {least} MiB",
            word(self.kernel)
        );
        ensure!(
            memory <= MAX_MEMORY_MIB,
            "--memory {memory} is too much: the limit is {MAX_MEMORY_MIB} MiB"
        );
        ensure!(
            self.asic.is_none() || self.guests == 1,
            "--asic needs a single guest"
        );
        ensure!(
            !self.ipoib || (sm != Sm::None && !drivers.contains(&Driver::None)),
            "--ipoib needs a subnet manager, and a driver in every guest"
        );
        Ok(())
    }

    /// Each guest's CPUs.
    pub(crate) fn cpus(&self) -> u8 {
        self.cpus.unwrap_or(match self.accel {
            // QEMU would run more in turns.
            Accel::Icount => 1,
            Accel::Tcg | Accel::Kvm => 2,
        })
    }

    /// Each guest's memory, in MiB.
    pub(crate) fn memory(&self) -> u32 {
        self.memory.unwrap_or(match self.kernel {
            Kernel::Debug => 2048,
            Kernel::Fast | Kernel::Debian => 1024,
        })
    }

    /// Either driver's `num_user_contexts`, unless `--params` has another.
    pub(crate) fn user_contexts(&self) -> u8 {
        if self.psm {
            USER_CONTEXTS
        } else {
            0
        }
    }

    /// The driver of each guest.
    pub(crate) fn drivers(&self) -> Result<Vec<Driver>> {
        let guests = usize::from(self.guests);
        match self.driver[..] {
            [driver] => Ok(vec![driver; guests]),
            _ if self.driver.len() == guests => Ok(self.driver.clone()),
            _ => bail!(
                "--driver names {} drivers, but --guests is {guests}",
                self.driver.len()
            ),
        }
    }

    /// The SM, which must suit every driver.
    pub(crate) fn sm(&self) -> Result<Sm> {
        let with_c = self.driver.contains(&Driver::C);
        match self.sm {
            Some(sm @ (Sm::Opensm | Sm::Rhfi)) if with_c => {
                bail!(
                    "the C driver does not answer {}; use --sm opafm or none",
                    word(sm)
                )
            }
            Some(sm) => Ok(sm),
            None if with_c => Ok(Sm::Opafm),
            None => Ok(Sm::Opensm),
        }
    }
}
