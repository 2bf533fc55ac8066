// SPDX-License-Identifier: GPL-2.0

//! A PCI driver that does in safe code what it should not: it forgets its function, its BAR window,
//! its interrupt, its debugfs files, its device node and the DMA memory that processes map.

use core::mem;
use kernel::{
    device::Core,
    dma::DmaMask,
    driver::Registration,
    fs::File as OpenFile,
    irq::{IrqReturn, ThreadedHandler},
    page::PAGE_SIZE,
    pci,
    prelude::*,
    str::CString,
    sync::{poll::PollTable, Arc},
    InPlaceModule,
};
use kernel_ext::{
    chrdev::{self, FileOperations, IoVec, Readiness},
    debugfs::{File, Layout, Tree},
    msix::{Vector, Vectors},
    pci::{Caching, Function, Window},
    scope::Scope,
    user_memory::{Mapping, UserMemory},
};

const NAME: &CStr = c"rhfi_leaky";

static FILES: [File<()>; 1] = [File {
    name: c"file",
    show: |(), f| writeln!(f, "here"),
    store: None,
}];

struct Handler;

impl ThreadedHandler for Handler {
    fn handle_threaded(&self) -> IrqReturn {
        IrqReturn::Handled
    }
}

/// A file that can only be mapped.
struct Page(Arc<UserMemory>);

impl FileOperations for Page {
    type Device = UserMemory;
    type Module = LocalModule;

    fn open(memory: &Arc<UserMemory>) -> impl PinInit<Self, Error> {
        Ok(Self(memory.clone()))
    }

    fn ioctl(&self, _command: u32, _argument: UserPtr) -> Result {
        self.0.store(0, b'!'.into())
    }

    fn mmap(&self, _offset: u64) -> Result<Mapping> {
        Ok(self.0.read_only())
    }

    fn poll(&self, _file: &OpenFile, _table: PollTable<'_>) -> Readiness {
        Readiness::Idle
    }

    fn writev(&self, _vectors: &[IoVec]) -> Result<usize> {
        Err(EINVAL)
    }
}

struct PciDriver;

// The test binds it by `driver_override`. This is QEMU's pci-testdev.
kernel::pci_device_table!(
    PCI_TABLE,
    (),
    [(pci::DeviceId::from_id(pci::Vendor::REDHAT, 0x5), ())]
);

impl pci::Driver for PciDriver {
    type IdInfo = ();
    type Data<'bound> = ();

    const ID_TABLE: pci::IdTable<()> = &PCI_TABLE;

    fn probe<'bound>(
        pdev: &'bound pci::Device<Core<'_>>,
        _: Option<&'bound ()>,
    ) -> impl PinInit<(), Error> + 'bound {
        let function = Function::enable(pdev, NAME, DmaMask::new::<48>())?;
        mem::forget(Window::map(pdev, &function, 0..0x1000, Caching::Uncached)?);
        mem::forget(function);
        mem::forget(Vectors::new(pdev, 1, |_| {
            Ok(Vector {
                name: CString::try_from(NAME)?,
                handler: Handler,
                spread: Some(0),
            })
        })?);
        let layout = Layout {
            parent: NAME,
            name: c"device",
            alias: c"link",
            files: &FILES,
            fault: None,
        };
        mem::forget(Tree::new::<LocalModule>(
            pdev.as_ref(),
            &layout,
            Arc::new((), GFP_KERNEL)?,
        )?);
        let scope = Scope::new(pdev.as_ref())?;
        let memory = Arc::new(UserMemory::for_dma(&scope, 1, PAGE_SIZE)?, GFP_KERNEL)?;
        mem::forget((scope, memory.clone()));
        mem::forget(chrdev::Registration::<Page>::new(
            pdev.as_ref(),
            NAME,
            0o600,
            memory,
        )?);
        Ok(())
    }
}

#[pin_data]
struct Leaky {
    #[pin]
    _driver: Registration<pci::Adapter<PciDriver>>,
    _debugfs: kernel::debugfs::Dir,
}

impl InPlaceModule for Leaky {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _debugfs: kernel::debugfs::Dir::new(NAME),
            _driver <- Registration::new(NAME, module),
        })
    }
}

module! {
    type: Leaky,
    name: "rhfi_leaky",
    description: "Misuses the safe interface of the kernel_ext crate",
    license: "GPL v2",
}
