// SPDX-License-Identifier: GPL-2.0

//! Probe and removal.

use crate::{
    chip::Chip,
    dc8051::Dc8051,
    debugfs,
    device::{Hfi, Running},
    firmware::Images,
    irq, pcie,
};
use kernel::{device::Core, pci, prelude::*};
use kernel_ext::{debugfs::Tree, msix::Vectors};
use rhfi_chip::Variant;
use rhfi_wire::mad::opa::DownReason;

pub(crate) const NAME: &CStr = c"rhfi";

/// The C driver's, by which tools and udev rules know these devices.
pub(crate) const DEVICE_PREFIX: &str = "hfi1_";

pub(crate) struct PciDriver;

/// A bound device. Its parts are torn down in this order.
pub(crate) struct Binding<'bound> {
    _debugfs: Tree<Hfi>,
    _verbs: rdma::Registration<'bound, Hfi>,
    _interrupts: Vectors<'bound, irq::Handler>,
    _running: Running,
}

const fn id(variant: Variant) -> pci::DeviceId {
    pci::DeviceId::from_id(pci::Vendor::INTEL, variant.raw() as u32)
}

kernel::pci_device_table!(
    PCI_TABLE,
    Variant,
    [
        (id(Variant::Discrete), Variant::Discrete),
        (id(Variant::Integrated), Variant::Integrated)
    ]
);

impl pci::Driver for PciDriver {
    type IdInfo = Variant;
    type Data<'bound> = Binding<'bound>;

    const ID_TABLE: pci::IdTable<Variant> = &PCI_TABLE;

    fn probe<'bound>(
        pdev: &'bound pci::Device<Core<'_>>,
        variant: Option<&'bound Variant>,
    ) -> impl PinInit<Binding<'bound>, Error> + 'bound {
        let chip = Chip::new(pdev, *variant.ok_or(ENODEV)?)?;
        let images = Images::request(&chip)?;
        chip.reset(pdev)?;
        pcie::train(&chip, pdev, &images)?;
        images.load_fabric(&chip)?;
        let dc8051 = Dc8051::boot(&chip, &images)?;

        let running = Running::new(pdev.as_ref(), chip, dc8051)?;
        let hfi = running.hfi();
        let interrupts = irq::set_up(hfi, pdev)?;
        hfi.chip.check_alive()?;
        let verbs = rdma::Registration::new(
            pdev.as_ref(),
            DEVICE_PREFIX,
            hfi.clone(),
            hfi.events.clone(),
        )?;
        let name = verbs.name()?;
        let debugfs = debugfs::create(hfi, &name)?;
        hfi.with_port(|port| port.link.start(hfi, DownReason::Bounce))?;

        dev_info!(pdev, "{}, GUID {:#018x}\n", &*name, hfi.node.guid.get());
        Ok(Binding {
            _debugfs: debugfs,
            _verbs: verbs,
            _interrupts: interrupts,
            _running: running,
        })
    }
}
