// SPDX-License-Identifier: GPL-2.0

//! Module parameters that can be read in sysfs. Those of `module!` have mode 0 and no getter.

use crate::bindings;
use kernel::{
    module_param::KernelParam,
    prelude::*,
    sync::atomic::{Atomic, AtomicType, Relaxed},
};

/// A parameter that is set when its module is loaded.
pub struct Param<T: AtomicType = u32> {
    value: Atomic<T>,
    /// Which of the kernel's parsers suits `T`.
    signed: bool,
}

impl Param<u32> {
    #[doc(hidden)]
    pub const fn uint(default: u32) -> Self {
        Self {
            value: Atomic::new(default),
            signed: false,
        }
    }
}

impl Param<i32> {
    #[doc(hidden)]
    pub const fn int(default: i32) -> Self {
        Self {
            value: Atomic::new(default),
            signed: true,
        }
    }
}

impl<T: AtomicType<Repr = i32>> Param<T> {
    /// The value that the user gave, or the default.
    pub fn get(&self) -> T {
        self.value.load(Relaxed)
    }
}

/// The entry of `param` in the module's `__param` section.
#[doc(hidden)]
pub const fn entry<T: AtomicType>(
    name: &'static CStr,
    module: &'static ThisModule,
    param: &'static Param<T>,
) -> KernelParam {
    const READ_ONLY: u16 = 0o444;
    KernelParam::new(bindings::kernel_param {
        name: kernel::str::as_char_ptr_in_const_context(name),
        mod_: module.as_ptr(),
        ops: match param.signed {
            true => &raw const bindings::param_ops_int,
            false => &raw const bindings::param_ops_uint,
        },
        perm: READ_ONLY,
        level: -1,
        flags: 0,
        __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
            arg: param.value.as_ptr().cast(),
        },
    })
}

/// The first `N` bytes of `text`. Only for constants: it fails the build if they are too few.
#[doc(hidden)]
pub const fn bytes<const N: usize>(text: &str) -> [u8; N] {
    *text.as_bytes().first_chunk().unwrap()
}

/// Declares a [`Param`] for each `STATIC: "name" = default, "description";`, in a loadable module.
/// Each is a `u32`, unless the list starts with `signed`.
#[macro_export]
#[expect(
    clippy::crate_in_macro_def,
    reason = "it is the module that calls this"
)]
macro_rules! module_params {
    ($($static:ident: $name:literal = $default:expr, $description:literal;)*) => {
        $crate::module_params!(@ uint u32, $($static: $name = $default, $description;)*);
    };
    (signed $($rest:tt)*) => {
        $crate::module_params!(@ int i32, $($rest)*);
    };
    (@ $kind:ident $type:ty, $($static:ident: $name:literal = $default:expr, $description:literal;)*) => {$(
        #[doc = $description]
        static $static: $crate::param::Param<$type> = $crate::param::Param::$kind($default);

        const _: () = {
            #[link_section = "__param"]
            #[used(compiler)]
            static ENTRY: ::kernel::module_param::KernelParam = $crate::param::entry(
                ::kernel::c_str!($name),
                ::kernel::module::this_module::<crate::LocalModule>(),
                &$static,
            );

            const TEXT: &str = concat!(
                "parm=", $name, ":", $description, "\0parmtype=", $name, ":", stringify!($kind), "\0"
            );
            #[link_section = ".modinfo"]
            #[used(compiler)]
            static INFO: [u8; TEXT.len()] = $crate::param::bytes(TEXT);
        };
    )*};
}
