// SPDX-License-Identifier: GPL-2.0

//! A device's directory in debugfs.
//!
//! [`kernel::debugfs`] has no symbolic links, and cannot put files into the directory that the
//! fault-injection framework makes. As there, a kernel without debugfs is no error.

use crate::{bindings, fault::FaultAttr};
use core::{fmt, ptr::NonNull};
use kernel::{
    error::{from_err_ptr, from_result},
    module::{this_module, ModuleMetadata},
    prelude::*,
    seq_file::SeqFile,
    sync::Arc,
    uaccess::UserSlice,
};

/// The most bytes that one write may have.
pub const MAX_WRITE: usize = 4096;

/// A text file that shows a `T`.
pub struct File<T> {
    /// Its name.
    pub name: &'static CStr,
    /// Writes its contents.
    pub show: fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result,
    /// Takes the text of one write, without the space around it. `None` makes the file read-only.
    pub store: Option<fn(&T, &str) -> Result>,
}

/// What an inode's private pointer leads to.
struct Binding<T: 'static> {
    file: &'static File<T>,
    data: Arc<T>,
}

impl<T> fmt::Display for Binding<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.file.show)(&self.data, f)
    }
}

impl<T> Binding<T> {
    /// An open file uses its operations even after its removal, so it holds on to their module.
    fn operations<M: ModuleMetadata>() -> &'static bindings::file_operations {
        const {
            &bindings::file_operations {
                owner: this_module::<M>().as_ptr(),
                open: Some(Self::open),
                read: Some(bindings::seq_read),
                write: Some(Self::write),
                llseek: Some(bindings::seq_lseek),
                release: Some(bindings::single_release),
                ..pin_init::zeroed()
            }
        }
    }

    /// # Safety
    ///
    /// Must be called as the `open` of a file whose private pointer is to a `Binding<T>`.
    unsafe extern "C" fn open(inode: *mut bindings::inode, file: *mut bindings::file) -> c_int {
        // SAFETY: By this function's requirements.
        unsafe { bindings::single_open(file, Some(Self::show), (*inode).i_private) }
    }

    /// # Safety
    ///
    /// Must be called during a read of a file that [`Self::open`] has opened.
    unsafe extern "C" fn show(seq: *mut bindings::seq_file, _position: *mut c_void) -> c_int {
        // SAFETY: By this function's requirements. debugfs finishes reads before it removes a
        // file, and the binding outlives the file.
        let (this, seq) = unsafe { (&*(*seq).private.cast::<Self>(), SeqFile::from_raw(seq)) };
        seq.call_printf(format_args!("{this}"));
        0
    }

    /// # Safety
    ///
    /// Must be called as the `write` of a file that [`Self::open`] has opened.
    unsafe extern "C" fn write(
        file: *mut bindings::file,
        text: *const c_char,
        len: usize,
        _position: *mut bindings::loff_t,
    ) -> isize {
        // SAFETY: As in `show`.
        let this = unsafe {
            &*(*(*file).private_data.cast::<bindings::seq_file>())
                .private
                .cast::<Self>()
        };
        from_result(|| {
            let store = this.file.store.ok_or(EPERM)?;
            if len > MAX_WRITE {
                return Err(E2BIG);
            }
            let mut bytes = KVec::new();
            UserSlice::new(UserPtr::from_ptr(text.cast_mut().cast()), len)
                .read_all(&mut bytes, GFP_KERNEL)?;
            store(
                &this.data,
                core::str::from_utf8(&bytes)?
                    .trim_start_matches('\u{feff}')
                    .trim(),
            )?;
            Ok(len as isize)
        })
    }
}

/// A counted reference to an entry of debugfs.
struct Dentry(NonNull<bindings::dentry>);

// SAFETY: A dentry belongs to no thread.
unsafe impl Send for Dentry {}

impl Dentry {
    fn checked(entry: *mut bindings::dentry) -> Option<NonNull<bindings::dentry>> {
        NonNull::new(from_err_ptr(entry).ok()?)
    }

    /// # Safety
    ///
    /// `entry` must be what a debugfs function has just created, or its error.
    unsafe fn created(entry: *mut bindings::dentry) -> Option<Self> {
        // SAFETY: By this function's requirements.
        NonNull::new(unsafe { bindings::kernel_ext_dget(Self::checked(entry)?.as_ptr()) }).map(Self)
    }
}

impl Drop for Dentry {
    fn drop(&mut self) {
        // SAFETY: This owns a reference.
        unsafe { bindings::dput(self.0.as_ptr()) };
    }
}

/// A directory whose files show a `T`. Dropping it removes them, after the accesses in progress.
pub struct Tree<T: 'static> {
    dir: Option<Dentry>,
    link: Option<Dentry>,
    files: Files<T>,
}

/// What a tree's files point to.
struct Files<T: 'static> {
    bindings: KVec<Pin<KBox<Binding<T>>>>,
    operations: &'static bindings::file_operations,
    data: Arc<T>,
}

// SAFETY: The operations are constant, and the rest is `Send` if `Arc<T>` is.
unsafe impl<T: Send + Sync> Send for Files<T> {}

impl<T> Files<T> {
    /// `dir` must be the tree's directory or one in it, so that the files go before `self`.
    fn add(&mut self, dir: &Dentry, files: &'static [File<T>]) -> Result {
        for file in files {
            let binding = KBox::pin(
                Binding {
                    file,
                    data: self.data.clone(),
                },
                GFP_KERNEL,
            )?;
            let private = core::ptr::from_ref(&*binding).cast_mut().cast();
            self.bindings.push(binding, GFP_KERNEL)?;
            let mode = if file.store.is_some() { 0o600 } else { 0o444 };
            // SAFETY: The operations suit `private`, which outlives the file.
            unsafe {
                bindings::kernel_ext_debugfs_file(
                    file.name.as_char_ptr(),
                    mode,
                    dir.0.as_ptr(),
                    private,
                    self.operations,
                )
            };
        }
        Ok(())
    }
}

impl<T: Send + Sync> Tree<T> {
    /// Makes `name` with `files`, and a symbolic link to it called `alias`, in the existing top
    /// directory `parent`. An open file keeps the module `M` loaded.
    pub fn new<M: ModuleMetadata>(
        parent: &CStr,
        name: &CStr,
        alias: &CStr,
        data: Arc<T>,
        files: &'static [File<T>],
    ) -> Result<Self> {
        let kept = Files {
            bindings: KVec::new(),
            operations: Binding::<T>::operations::<M>(),
            data,
        };
        let mut tree = Self {
            dir: None,
            link: None,
            files: kept,
        };
        // SAFETY: The name is a C string. The result comes with a reference.
        let parent = unsafe { bindings::kernel_ext_debugfs_lookup(parent.as_char_ptr()) };
        let parent = Dentry::checked(parent).map(Dentry);
        if let Some(parent) = parent {
            let (name, parent) = (name.as_char_ptr(), parent.0.as_ptr());
            // SAFETY: The names are C strings, and a reference to `parent` is held.
            unsafe {
                tree.dir = Dentry::created(bindings::kernel_ext_debugfs_dir(name, parent));
                tree.link = Dentry::created(bindings::kernel_ext_debugfs_symlink(
                    alias.as_char_ptr(),
                    parent,
                    name,
                ));
            }
        }
        if let Some(dir) = &tree.dir {
            tree.files.add(dir, files)?;
        }
        Ok(tree)
    }

    /// Adds a directory with the framework's files for `attr`, and with `files`. A kernel without
    /// `CONFIG_FAULT_INJECTION_DEBUG_FS` gets none.
    pub fn fault_dir(
        &mut self,
        name: &CStr,
        attr: fn(&T) -> &FaultAttr,
        files: &'static [File<T>],
    ) -> Result {
        let Some(parent) = &self.dir else {
            return Ok(());
        };
        let attr = attr(&self.files.data).as_raw();
        // SAFETY: `attr` is valid while the data is, which outlives the directory.
        match unsafe {
            Dentry::created(bindings::kernel_ext_fault_dir(
                name.as_char_ptr(),
                parent.0.as_ptr(),
                attr,
            ))
        } {
            Some(dir) => self.files.add(&dir, files),
            None => Ok(()),
        }
    }
}

impl<T> Drop for Tree<T> {
    fn drop(&mut self) {
        for entry in [&self.link, &self.dir].into_iter().flatten() {
            // SAFETY: A reference to the entry is held.
            unsafe { bindings::kernel_ext_debugfs_remove(entry.0.as_ptr()) };
        }
    }
}
