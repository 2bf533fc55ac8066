// SPDX-License-Identifier: MIT

//! The command line of a guest's QEMU.

use crate::{
    gdb,
    options::{word, Accel, Kernel, Options},
};
use rhfi_lab::socket;
use serde_json::json;
use std::process::Command;

/// Where `scripts/lab` puts things in the sandbox, which is also the guests' root.
pub(crate) const SCRIPTS: &str = "/rhfi/src/tools/rhfi-lab/guest";
const TEST_KERNEL: &str = "/rhfi/kernel/build/arch/x86/boot/bzImage";
const DEBIAN_KERNEL: &str = "/rhfi/kernel/vmlinuz";
const DEBIAN_INITRD: &str = "/rhfi/kernel/initrd";
const SHARED_DIR: &str = "/rhfi/shared";

/// Boots guest `index` with the fabric's `adapters`. Standard input is the agent's serial port,
/// and standard output the console.
pub(crate) fn command(options: &Options, index: usize, adapters: &[String]) -> Command {
    let mut qemu = Command::new("qemu-system-x86_64");
    add_machine(&mut qemu, options);
    add_host_access(&mut qemu);
    add_kernel(&mut qemu, options, index);
    for (slot, name) in adapters.iter().enumerate() {
        let bus = format!("port{slot}");
        let socket = json!({"type": "unix", "path": socket(name)});
        qemu.arg("-device").arg(format!(
            "pcie-root-port,id={bus},chassis={slot},x-speed=8,x-width=16"
        ));
        qemu.arg("-device")
            .arg(json!({"driver": "vfio-user-pci", "bus": bus, "socket": socket}).to_string());
    }
    if options.guests > 1 {
        add_ethernet(&mut qemu, index, options.guests.into());
    }
    if options.gdb {
        let stub = gdb::stub_socket(index);
        qemu.arg("-gdb")
            .arg(format!("unix:{},server=on,wait=off", stub.display()));
    }
    qemu.args(&options.qemu_arg);
    qemu
}

fn add_machine(qemu: &mut Command, options: &Options) {
    match options.accel {
        Accel::Icount => qemu.args(["-accel", "tcg", "-icount", "shift=0"]),
        accel => qemu.args(["-accel", &word(accel)]),
    };
    // Told of fast string instructions, a guest copies with them, which TCG does byte by byte.
    let cpu = match options.accel {
        Accel::Kvm => "max",
        Accel::Tcg | Accel::Icount => "max,-erms,-fsrm,-fsrs,-fsrc,-fzrm",
    };
    let ram = format!(
        "memory-backend-memfd,id=ram,size={}M,share=on",
        options.memory()
    );
    qemu.args(["-cpu", cpu, "-smp", &options.cpus().to_string()])
        .args(["-nodefaults", "-display", "none", "-no-reboot"])
        .args(["-object", &ram, "-machine"])
        .arg("q35,memory-backend=ram,sata=off,smbus=off,i8042=off")
        // Under ACPI hotplug a root port never shows its link as active, so a bus reset fails.
        .arg("-global")
        .arg("ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off");
    if options.iommu {
        // In caching mode the guest announces each mapping, which QEMU passes to the emulator.
        qemu.args(["-device", "intel-iommu,caching-mode=on,intremap=off"]);
    }
}

fn add_host_access(qemu: &mut Command) {
    let export = "security_model=none,multidevs=remap";
    qemu.args(["-serial", "file:/dev/stdout"])
        .args(["-chardev", "socket,id=lab,fd=0"])
        .args(["-device", "virtio-serial-pci,max_ports=2"])
        .args(["-device", "virtserialport,chardev=lab,nr=1"])
        .arg("-virtfs")
        .arg(format!("local,path=/,mount_tag=root,readonly=on,{export}"))
        .arg("-virtfs")
        .arg(format!("local,path={SHARED_DIR},mount_tag=shared,{export}"));
}

fn add_kernel(qemu: &mut Command, options: &Options, index: usize) {
    let log_level = if options.verbose { 7 } else { 5 };
    let mut words = format!(
        "console=ttyS0 loglevel={log_level} panic=-1 oops=panic tsc=reliable no_timer_check"
    );
    if matches!(options.accel, Accel::Tcg) {
        words += &format!(" tsc_early_khz={}", *crate::tsc::KHZ);
    }
    if options.kernel == Kernel::Debian {
        qemu.args(["-kernel", DEBIAN_KERNEL, "-initrd", DEBIAN_INITRD]);
    } else {
        qemu.args(["-kernel", TEST_KERNEL]);
        words += &format!(
            " root=root rootfstype=9p ro init={SCRIPTS}/init \
             rootflags=trans=virtio,version=9p2000.L,cache=loose,msize=512000"
        );
    }
    // The kernel's switch for these checks can only turn them off.
    if options.kernel == Kernel::Fast && !options.append.contains("dma_debug=on") {
        words += " dma_debug=off";
    }
    if options.iommu {
        // Strictly, so that a device loses its access as soon as the driver unmaps the memory.
        words += " intel_iommu=on iommu.strict=1";
    }
    if options.gdb {
        words += " nokaslr";
    }
    // modprobe reads these too, so they hold whoever loads the driver, and if it is built in.
    for module in ["rhfi", "hfi1"] {
        words += &format!(" {module}.num_user_contexts={}", options.user_contexts());
    }
    qemu.arg("-append").arg(format!(
        "{words} {} -- {index} {}",
        options.append, options.guests
    ));
}

/// Joins the guest to a hub in guest 0, for programs that meet over TCP before they use RDMA.
fn add_ethernet(qemu: &mut Command, index: usize, guests: usize) {
    let device = format!("virtio-net-pci,netdev=card,romfile=,mac=02:00:00:00:00:{index:02x}");
    qemu.args(["-netdev", "hubport,id=card,hubid=0", "-device", &device]);

    let (links, role) = match index {
        0 => (1..guests, "server=on"),
        _ => (index..index + 1, "reconnect-ms=100"),
    };
    for link in links {
        let path = socket(&format!("ethernet-{link}"));
        qemu.arg("-netdev").arg(format!(
            "stream,id=link{link},{role},addr.type=unix,addr.path={}",
            path.display()
        ));
        qemu.arg("-netdev")
            .arg(format!("hubport,id=port{link},hubid=0,netdev=link{link}"));
    }
}
