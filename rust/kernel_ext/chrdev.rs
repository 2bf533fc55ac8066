// SPDX-License-Identifier: GPL-2.0

//! A device node through which processes use a device directly.
//!
//! [`kernel::miscdevice`] has no `poll` and no mode, takes only a static name, and does not show a
//! write's vectors.

use crate::{bindings, device::raw_device, user_memory::Mapping};
use core::marker::PhantomData;
use kernel::{
    alloc::flags::GFP_KERNEL_ACCOUNT,
    device::{Bound, Device},
    devres::Devres,
    error::{from_result, to_result},
    fs::File,
    mm::virt::VmaNew,
    module::this_module,
    page::PAGE_SIZE,
    prelude::*,
    str::CString,
    sync::{poll::PollTable, Arc},
    types::Opaque,
    uaccess::{UserSlice, UserSliceReader},
    ModuleMetadata,
};

/// A vector of a `writev`, as the process gave it.
#[repr(transparent)]
pub struct IoVec(bindings::iovec);

impl IoVec {
    /// Its first byte.
    pub fn start(&self) -> UserPtr {
        UserPtr::from_ptr(self.0.iov_base)
    }

    /// Its number of bytes.
    pub fn size(&self) -> usize {
        self.0.iov_len
    }

    /// Copies from its bytes.
    pub fn reader(&self) -> UserSliceReader {
        UserSlice::new(self.start(), self.size()).reader()
    }
}

/// What `poll` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// Nothing.
    Idle,
    /// `POLLIN`.
    Readable,
    /// `POLLERR`.
    Failed,
}

/// An open file. It is dropped when the last descriptor and the last mapping have gone, which may
/// be long after the device has been unbound.
pub trait FileOperations: Send + Sync + Sized + 'static {
    /// What all files of a node share.
    type Device: Send + Sync;
    /// The module that an open file keeps loaded.
    type Module: ModuleMetadata;

    /// Makes the file's state. All other misc devices wait to be opened meanwhile.
    fn open(device: &Arc<Self::Device>) -> impl PinInit<Self, Error>;

    /// Carries out an ioctl, which returns 0 if it succeeds.
    fn ioctl(&self, command: u32, argument: UserPtr) -> Result;

    /// Says what is at `offset`, for `mmap`.
    fn mmap(&self, offset: u64) -> Result<Mapping>;

    /// Says whether the file is ready, after it has registered with `table`.
    fn poll(&self, file: &File, table: PollTable<'_>) -> Readiness;

    /// Takes a `write` or a `writev`, and says what that is to return.
    fn writev(&self, vectors: &[IoVec]) -> Result<usize>;
}

/// The C functions of a file whose private data is a pinned `KBox<T>` from `open` until `release`.
struct Callbacks<T>(PhantomData<T>);

impl<T: FileOperations> Callbacks<T> {
    fn table() -> &'static bindings::file_operations {
        const {
            &bindings::file_operations {
                owner: this_module::<T::Module>().as_ptr(),
                open: Some(Self::open),
                release: Some(Self::release),
                unlocked_ioctl: Some(Self::ioctl),
                mmap: Some(Self::mmap),
                poll: Some(Self::poll),
                write_iter: Some(Self::write_iter),
                llseek: Some(bindings::noop_llseek),
                ..pin_init::zeroed()
            }
        }
    }

    /// # Safety
    ///
    /// `file` must have been opened by [`Self::open`], and stay open during `'a`.
    unsafe fn state<'a>(file: *mut bindings::file) -> &'a T {
        // SAFETY: By this function's requirements.
        unsafe { &*(*file).private_data.cast() }
    }

    /// # Safety
    ///
    /// Must be called by `misc_open`, for the `miscdevice` of a [`Node<T>`].
    unsafe extern "C" fn open(_inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: `misc_open` has put the `miscdevice` there, which is the node's first field. It
        // holds the lock that `misc_deregister` takes.
        let node = unsafe { &*(*file).private_data.cast::<Node<T>>() };
        from_result(|| {
            let state = KBox::try_pin_init(T::open(&node.device), GFP_KERNEL_ACCOUNT)?;
            // SAFETY: Nothing else has the file yet. The state is not moved, but dropped in place.
            unsafe {
                (*file).private_data = KBox::into_raw(Pin::into_inner_unchecked(state)).cast()
            };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Must be called as this operation of a file that [`Self::open`] has opened.
    unsafe extern "C" fn release(_inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: By this function's requirements. No other operation follows.
        drop(unsafe { KBox::from_raw((*file).private_data.cast::<T>()) });
        0
    }

    /// # Safety
    ///
    /// As for [`Self::release`].
    unsafe extern "C" fn ioctl(
        file: *mut bindings::file,
        command: c_uint,
        argument: c_ulong,
    ) -> c_long {
        // SAFETY: By this function's requirements.
        let state = unsafe { Self::state(file) };
        from_result(|| {
            state
                .ioctl(command, UserPtr::from_addr(argument))
                .map(|()| 0)
        })
    }

    /// # Safety
    ///
    /// As for [`Self::release`].
    unsafe extern "C" fn mmap(
        file: *mut bindings::file,
        vma: *mut bindings::vm_area_struct,
    ) -> c_int {
        // SAFETY: By this function's requirements. The VMA is being set up.
        let (state, page, vma) =
            unsafe { (Self::state(file), (*vma).vm_pgoff, VmaNew::from_raw(vma)) };
        from_result(|| {
            let mapping = state.mmap(page.checked_mul(PAGE_SIZE).ok_or(EINVAL)? as u64)?;
            // SAFETY: The VMA is unchanged, and this is the result. The table names the module.
            unsafe { mapping.install(vma) }.map(|()| 0)
        })
    }

    /// # Safety
    ///
    /// As for [`Self::release`].
    unsafe extern "C" fn poll(
        file: *mut bindings::file,
        table: *mut bindings::poll_table_struct,
    ) -> bindings::__poll_t {
        // SAFETY: By this function's requirements. `poll` does not use `fdget_pos`, and passes a
        // table that is null or valid.
        let (state, file, table) = unsafe {
            (
                Self::state(file),
                File::from_raw_file(file),
                PollTable::from_raw(table),
            )
        };
        match state.poll(file, table) {
            Readiness::Idle => 0,
            Readiness::Readable => bindings::POLLIN | bindings::POLLRDNORM,
            Readiness::Failed => bindings::POLLERR,
        }
    }

    /// # Safety
    ///
    /// As for [`Self::release`].
    unsafe extern "C" fn write_iter(
        call: *mut bindings::kiocb,
        source: *mut bindings::iov_iter,
    ) -> isize {
        let mut count = 0;
        // SAFETY: By this function's requirements.
        let (state, first) = unsafe {
            (
                Self::state((*call).ki_filp),
                bindings::kernel_ext_user_vectors(source, &mut count),
            )
        };
        from_result(|| {
            (!first.is_null()).then_some(()).ok_or(EINVAL)?;
            // SAFETY: These are the kernel's copies of the vectors, which last for this call.
            // `IoVec` is a transparent wrapper.
            let vectors = unsafe { core::slice::from_raw_parts(first.cast(), count) };
            Ok(state.writev(vectors)?.try_into()?)
        })
    }
}

#[repr(C)]
struct Node<T: FileOperations> {
    misc: Opaque<bindings::miscdevice>,
    name: CString,
    device: Arc<T::Device>,
}

/// # Invariants
///
/// The node's `miscdevice` is registered.
struct Registered<T: FileOperations>(Pin<KBox<Node<T>>>);

// SAFETY: Any thread may deregister the device, and `T::Device` is `Send` and `Sync`.
unsafe impl<T: FileOperations> Send for Registered<T> {}
// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: FileOperations> Sync for Registered<T> {}

impl<T: FileOperations> Drop for Registered<T> {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant.
        unsafe { bindings::misc_deregister(self.0.misc.get()) }
    }
}

/// A node in `/dev`. It goes when this is dropped or its parent is unbound, whichever comes first.
/// Files that are open stay so.
pub struct Registration<T: FileOperations> {
    _registered: Devres<Registered<T>>,
}

impl<T: FileOperations> Registration<T> {
    /// Makes the node `name` with the permissions `mode`. Each of its files is given `device`.
    pub fn new(
        parent: &Device<Bound>,
        name: &CStr,
        mode: u16,
        device: Arc<T::Device>,
    ) -> Result<Self> {
        let node = Node {
            misc: Opaque::zeroed(),
            name: name.try_into()?,
            device,
        };
        let node: Pin<KBox<Node<T>>> = KBox::new(node, GFP_KERNEL)?.into();
        // SAFETY: Nothing else has the node yet. It is pinned, and holds the name. It is
        // deregistered before it is freed, and while its parent is still bound.
        to_result(unsafe {
            node.misc.get().write(bindings::miscdevice {
                minor: bindings::MISC_DYNAMIC_MINOR as c_int,
                name: node.name.as_char_ptr(),
                fops: Callbacks::<T>::table(),
                parent: raw_device(parent),
                mode,
                ..pin_init::zeroed()
            });
            bindings::misc_register(node.misc.get())
        })?;
        // INVARIANT: It has just been registered.
        let _registered = Devres::new(parent, Registered(node))?;
        Ok(Self { _registered })
    }
}
