// SPDX-License-Identifier: GPL-2.0

//! Resources of a device that are taken after its probe, on behalf of a process.
//!
//! [`Devres`] needs proof that the device is bound, which a file operation does not have, and guards
//! what it holds with RCU, under which nothing can be allocated.

use kernel::{
    alloc::flags::GFP_KERNEL_ACCOUNT,
    device::{Bound, Device},
    devres::Devres,
    new_mutex,
    prelude::*,
    rbtree::RBTree,
    sync::{aref::ARef, Arc, Mutex},
};

struct Resources {
    next_id: u64,
    held: RBTree<u64, KBox<dyn Send>>,
}

/// # Invariants
///
/// `device` is bound while `resources` is `Some`. A resource is dropped only with the lock held.
#[pin_data]
struct Registry {
    device: ARef<Device>,
    #[pin]
    resources: Mutex<Option<Resources>>,
}

/// Closes the registry when it is dropped.
struct Closer(Arc<Registry>);

impl Drop for Closer {
    fn drop(&mut self) {
        *self.0.resources.lock() = None;
    }
}

/// The time during which resources can be taken from a device.
///
/// It ends with [`Scope::close`], when this is dropped, or when the device is unbound, whichever
/// comes first. Every resource of the scope is then released, whoever still has its handle, and no
/// more can be taken: that fails with `ENODEV`.
///
/// [`UserMemory`](crate::user_memory::UserMemory) has an example.
pub struct Scope {
    registry: Arc<Registry>,
    _closer: Devres<Closer>,
}

impl Scope {
    /// Opens a scope of `device`.
    pub fn new(device: &Device<Bound>) -> Result<Self> {
        let registry = pin_init!(Registry {
            device: device.into(),
            resources <- new_mutex!(Some(Resources { next_id: 0, held: RBTree::new() })),
        });
        let registry = Arc::pin_init(registry, GFP_KERNEL)?;
        Ok(Self {
            // INVARIANT: `Devres` drops the closer before the device is unbound.
            _closer: Devres::new(device, Closer(registry.clone()))?,
            registry,
        })
    }

    /// Ends the scope. This may sleep.
    pub fn close(&self) {
        drop(Closer(self.registry.clone()));
    }

    /// Keeps the resource that `take` returns, and passes on the value that comes with it.
    ///
    /// The resource is dropped while the device is still bound. It must not own a [`Held`].
    pub(crate) fn hold<T: Send + 'static, V>(
        &self,
        take: impl FnOnce(&Device<Bound>) -> Result<(T, V)>,
    ) -> Result<(Held, V)> {
        let resources = &mut *self.registry.resources.lock();
        let resources = resources.as_mut().ok_or(ENODEV)?;
        // SAFETY: By the registry's invariant, since the lock is held for as long.
        let (resource, value) = take(unsafe { self.registry.device.as_bound() })?;
        let resource = KBox::new(resource, GFP_KERNEL_ACCOUNT)?;
        let id = resources.next_id;
        resources.next_id = id.wrapping_add(1);
        resources
            .held
            .try_create_and_insert(id, resource, GFP_KERNEL_ACCOUNT)?;
        let registry = self.registry.clone();
        Ok((Held { registry, id }, value))
    }
}

/// Releases a resource of a [`Scope`] when it is dropped, which may sleep.
pub(crate) struct Held {
    registry: Arc<Registry>,
    id: u64,
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(resources) = &mut *self.registry.resources.lock() {
            resources.held.remove(&self.id);
        }
    }
}
