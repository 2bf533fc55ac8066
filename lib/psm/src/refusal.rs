// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Why a process's request is refused.

use core::fmt;

macro_rules! refusals {
    ($($name:ident $text:literal,)*) => {
        /// A rule that a process's request breaks.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Refusal { $(#[doc = $text] $name,)* }

        impl fmt::Display for Refusal {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self { $(Self::$name => $text,)* })
            }
        }
    };
}

refusals! {
    Version "the major version of the interface is not 6",
    Subcontexts "more than 8 processes cannot share a context",
    VersionsDiffer "the processes of a shared context have different versions",
    ManagementPKey "the management P_Key is not for processes",
    UnknownPKey "the P_Key is not in the port's table",
    PortDown "the port is not Active",
    NoPKey "the context has no P_Key that is in the port's table",
    PKey "the P_Key is not the context's",
    JobKey "the job key is not the context's",
    Slid "the SLID is not the port's",
    Vl "the VL is not an operational data VL, or not that of the SC",
    Opcode "the opcode is below 0xc0",
    NotKdeth "the packet is not a local KDETH packet",
    Pbc "the PBC has a test or bypass bit",
    Header "the first vector is too short, or the kind of request is unknown",
    Vectors "the request has too many or too few vectors, or an empty one",
    CompletionIndex "the completion index is beyond the ring",
    TooLong "the request has more than 16 MiB",
    FragSize "fragsize is not a multiple of 64",
    Mtu "a payload exceeds fragsize or the VL's MTU",
    Lengths "the PBC, the LRH, npkts and the vectors disagree on a length",
    TidList "the header and the list of TIDs disagree, or the TIDs have no room for the data",
    Buffer "the buffer is empty, does not start a page, or has more pages than the context has TIDs",
    UnknownTid "the TID is not one of this file's",
}

/// Refuses with `refusal` unless `holds`.
pub(crate) fn require(holds: bool, refusal: Refusal) -> Result<(), Refusal> {
    holds.then_some(()).ok_or(refusal)
}
