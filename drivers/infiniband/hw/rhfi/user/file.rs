// SPDX-License-Identifier: GPL-2.0

//! The device node, and the system calls on it.

use super::{contexts::UserContexts, subcontext::Subcontext};
use kernel::{
    device::{Bound, Device},
    fs::File,
    prelude::*,
    sync::{poll::PollTable, Arc, SetOnce},
    transmute::FromBytes,
    uaccess::UserSlice,
};
use kernel_ext::{
    chrdev::{FileOperations, IoVec, Readiness, Registration},
    cred,
    user_memory::Mapping,
};
use rhfi_psm::{
    abi::{self, BaseInfo, Command, Events, PollType},
    Job, Owner,
};
use rhfi_wire::{Layout, PKey};

/// Anyone may open the node, as anyone may open those of uverbs.
const MODE: u16 = 0o666;
/// The size of the largest structure that an ioctl has.
const MAX_ARGUMENT: usize = BaseInfo::LEN;

/// What the files of a node share.
struct Unit {
    /// The N of `hfi1_N`.
    number: u16,
    contexts: Arc<UserContexts>,
}

/// `/dev/hfi1_N`.
pub(crate) struct Node {
    _registration: Option<Registration<UserFile>>,
}

impl Node {
    /// Makes the node with the `name` of the IB device, by which libpsm2 finds its port in sysfs.
    pub(crate) fn new(
        device: &Device<Bound>,
        name: &CStr,
        prefix: &str,
        contexts: &Arc<UserContexts>,
    ) -> Result<Self> {
        let number = name.to_str()?.trim_start_matches(prefix).parse();
        let unit = Unit {
            number: number.map_err(|_| EINVAL)?,
            contexts: contexts.clone(),
        };
        let _registration = match Registration::new(device, name, MODE, Arc::new(unit, GFP_KERNEL)?)
        {
            // A node keeps its name when its IB device is renamed. The verbs do without one.
            Err(error) if error == EEXIST => {
                dev_warn!(device, "no PSM2: /dev/{} is another device's\n", name);
                None
            }
            registered => Some(registered?),
        };
        Ok(Self { _registration })
    }
}

fn read_number<T: FromBytes>(argument: UserPtr) -> Result<T> {
    UserSlice::new(argument, size_of::<T>()).reader().read()
}

fn read<T: Layout>(argument: UserPtr) -> Result<T> {
    let mut room = [0; MAX_ARGUMENT];
    let bytes = room.get_mut(..T::LEN).ok_or(EINVAL)?;
    UserSlice::new(argument, T::LEN)
        .reader()
        .read_slice(bytes)?;
    T::parse(bytes).ok_or(EINVAL)
}

fn write<T: Layout>(argument: UserPtr, value: T) -> Result {
    let mut room = [0; MAX_ARGUMENT];
    let bytes = room.get_mut(..T::LEN).ok_or(EINVAL)?;
    value.emit(bytes).ok_or(EINVAL)?;
    UserSlice::new(argument, T::LEN).writer().write_slice(bytes)
}

struct UserFile {
    unit: Arc<Unit>,
    subcontext: SetOnce<Subcontext>,
}

impl UserFile {
    fn subcontext(&self) -> Result<&Subcontext> {
        self.unit.contexts.check_running()?;
        self.subcontext.as_ref().ok_or(EINVAL)
    }

    fn assign(&self, argument: UserPtr) -> Result {
        let contexts = &self.unit.contexts;
        self.subcontext.as_ref().map_or(Ok(()), |_| Err(EINVAL))?;
        let owner = Owner {
            uid: cred::uid(),
            admin: cred::is_admin(),
        };
        let job = Job::new(owner, read(argument)?).map_err(|refusal| contexts.refuse(refusal))?;
        // Another thread may have been faster.
        let first = self.subcontext.populate(contexts.assign(job)?);
        first.then_some(()).ok_or(EINVAL)
    }
}

impl FileOperations for UserFile {
    type Device = Unit;
    type Module = crate::LocalModule;

    fn open(unit: &Arc<Unit>) -> impl PinInit<Self, Error> {
        Ok(Self {
            unit: unit.clone(),
            subcontext: SetOnce::new(),
        })
    }

    fn ioctl(&self, command: u32, argument: UserPtr) -> Result {
        let contexts = &self.unit.contexts;
        contexts.check_running()?;
        let (command, own) = match Command::from_raw(command).ok_or(EINVAL)? {
            Command::GetVers => {
                let version = UserSlice::new(argument, size_of_val(&abi::VERSION));
                return version.writer().write(&abi::VERSION);
            }
            Command::AssignCtxt => return self.assign(argument),
            command => (command, self.subcontext()?),
        };
        let Subcontext {
            context, number, ..
        } = own;
        match command {
            Command::CtxtInfo => write(argument, own.ctxt_info(self.unit.number)?),
            Command::UserInfo => write(argument, own.base_info()?),
            Command::TidUpdate => own.tid_update(read(argument)?, |done| write(argument, done)),
            Command::TidFree => own.tid_free(read(argument)?, |done| write(argument, done)),
            Command::CreditUpd => context.force_credit_return(),
            // The first process of a shared context decides for all.
            Command::RecvCtrl if *number != 0 => Ok(()),
            Command::RecvCtrl => context.set_receiving(read_number::<u32>(argument)? != 0),
            Command::PollType => {
                context.set_poll_type(PollType::from_raw(read_number(argument)?).ok_or(EINVAL)?)
            }
            Command::AckEvent => {
                context.acknowledge(*number, Events::from_raw(read_number(argument)?))
            }
            Command::SetPkey => contexts.set_pkey(context, PKey::new(read_number(argument)?)),
            Command::CtxtReset => contexts.reset(own),
            // No TID is cached, so none is ever invalidated.
            Command::TidInvalRead | Command::GetVers | Command::AssignCtxt => Err(EINVAL),
        }
    }

    fn mmap(&self, offset: u64) -> Result<Mapping> {
        self.subcontext()?.mapping(offset).ok_or(EINVAL)
    }

    fn poll(&self, file: &File, table: PollTable<'_>) -> Readiness {
        let ready = self.subcontext().and_then(|own| {
            table.register_wait(file, &own.slot()?.pollers);
            Ok(own.context.poll())
        });
        ready.unwrap_or(Readiness::Failed)
    }

    fn writev(&self, vectors: &[IoVec]) -> Result<usize> {
        // Before the assignment, hfi1 has this errno too.
        self.subcontext().map_err(|_| EIO)?.writev(vectors)
    }
}
