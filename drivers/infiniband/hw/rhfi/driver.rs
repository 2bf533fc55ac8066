// SPDX-License-Identifier: GPL-2.0

//! Probe and removal, and the stop of a device at a reboot or after a PCI error.

use crate::{
    debugfs,
    fault::Faults,
    hw::{parity, pcie, qsfp, resource, thermal, Board, Chip, Dc8051, Images},
    irq,
    link::{Engines, Halt, LockedPort, Media, Port},
    rx::{Moderator, Rx},
    stats::Stats,
    tx::Tx,
    user::{self, UserContexts},
    verbs::{DataPath, IbDevice},
};
use kernel::{
    device::{Bound, Core, Device},
    pci,
    prelude::*,
    sync::Arc,
    time::Instant,
};
use kernel_ext::{debugfs::Tree, msix::Vectors, pci_driver::Hooks, uts};
use rhfi_chip::Variant;
use rhfi_mgmt::Node;

pub(crate) const NAME: &CStr = c"rhfi";

/// hfi1's prefix for the names of IB devices, by which tools and udev rules know them.
const DEVICE_PREFIX: &str = "hfi1_";

pub(crate) struct PciDriver;

/// A bound device. Its parts are torn down in this order.
pub(crate) struct Binding<'bound> {
    _debugfs: Tree<debugfs::Parts>,
    _node: user::Node,
    _verbs: rdma::Registration<'bound, IbDevice>,
    _interrupts: Vectors<irq::Handler>,
    running: Running,
}

/// The parts of an HFI whose engines may do DMA. Dropping this stops them and the work items, and
/// takes the device from the processes that have it open.
struct Running {
    port: Arc<Port<DataPath>>,
    path: Arc<DataPath>,
    users: Arc<UserContexts>,
    engines: Engines,
}

impl Running {
    /// Not inlined, to keep the port's parameters out of the probe's stack frame.
    #[inline(never)]
    fn start(
        device: &Device<Bound>,
        chip: Arc<Chip>,
        dc8051: Dc8051,
        media: Media,
        stats: &Arc<Stats>,
        faults: &Arc<Faults>,
    ) -> Result<Self> {
        let tx = Tx::new(device, &chip, stats, faults)?;
        let rx = Rx::new(device, &chip)?;
        let users = UserContexts::new(device, &chip, (&tx, &rx), stats)?;
        let engines = Engines {
            chip,
            tx,
            rx,
            users: users.clone(),
        };
        let port = LockedPort::new(&engines, stats, dc8051, media)?;
        let path = DataPath::new(device, &engines.tx, stats, faults, &port.params())?;
        let running = Self {
            port: Port::new(port, &path)?,
            path,
            users,
            engines,
        };
        running.engines.start()?;
        Ok(running)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.port.halt(Halt::Shutdown);
        self.users.revoke();
        self.path.disable_work();
        self.engines.chip.set_dc_reset(true);
    }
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
        let device = pdev.as_ref();
        let chip = Chip::new(pdev, NAME, *variant.ok_or(ENODEV)?)?;
        let images = Images::request(&chip)?;
        chip.reset(pdev)?;
        qsfp::release_resets(&chip);
        let module_powered = Instant::now();
        resource::release_all(&chip)?;
        let media = Media::new(&chip, Board::read(&chip)?, module_powered);
        let trained = pcie::train(&chip, pdev, &images)?;
        parity::init_memories(&chip)?;
        thermal::start(&chip, &images, trained)?;
        images.load_fabric(&chip)?;
        let dc8051 = Dc8051::boot(&chip, images)?;
        let (fw_ver, messages) = (dc8051.version, dc8051.messages.clone());

        let (stats, faults) = (Stats::new()?, Arc::pin_init(Faults::new(), GFP_KERNEL)?);
        let running = Running::start(device, chip, dc8051, media, &stats, &faults)?;
        let Running {
            port,
            path,
            users,
            engines,
        } = &running;
        let interrupts = irq::request(pdev, engines, port, &messages, (path, users), &stats)?;

        let moderator = Moderator::new(&engines.rx)?;
        let ib_device = IbDevice {
            chip: engines.chip.clone(),
            path: path.clone(),
            port: port.clone(),
            rx: engines.rx.clone(),
            moderator: moderator.clone(),
            fw_ver,
        };
        let verbs = rdma::Registration::new(
            device,
            DEVICE_PREFIX,
            Arc::new(ib_device, GFP_KERNEL)?,
            path.events.clone(),
        )?;
        let name = verbs.name()?;
        let description = Node::description_of(uts::host_name()?.to_bytes(), name.to_bytes());
        verbs.set_node_description(&description)?;
        let node = user::Node::new(device, &name, DEVICE_PREFIX, users)?;
        let parts = debugfs::Parts {
            chip: engines.chip.clone(),
            port: port.clone(),
            stats,
            faults,
            path: path.clone(),
            tx: engines.tx.clone(),
            rx: engines.rx.clone(),
            moderator,
            users: users.clone(),
        };
        let debugfs = debugfs::create(device, &name, DEVICE_PREFIX, parts)?;

        port.start_link()?;
        engines.chip.check_alive()?;
        let guid = port.query(|port| port.node().guid);
        dev_info!(pdev, "{}, GUID {:#018x}\n", &*name, guid.get());
        Ok(Binding {
            _debugfs: debugfs,
            _node: node,
            _verbs: verbs,
            _interrupts: interrupts,
            running,
        })
    }
}

impl Hooks for PciDriver {
    fn shutdown(binding: Pin<&Binding<'_>>) {
        binding.running.port.halt(Halt::Shutdown);
    }

    fn error_detected(binding: Pin<&Binding<'_>>, reachable: bool) {
        let Running { port, engines, .. } = &binding.running;
        dev_err!(
            engines.chip.device(),
            "PCI error: stopping the HFI until it is bound again\n"
        );
        port.halt(Halt::PciError { reachable });
    }
}
