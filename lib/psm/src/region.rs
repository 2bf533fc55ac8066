// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The parts of a context that a process maps, and their offsets in the file.

rhfi_bits::codes! {
    /// Something to map. A process learns the offsets from a [`BaseInfo`](crate::abi::BaseInfo).
    pub enum Region: u8 {
        /// The send context's window.
        Pio = 1,
        /// Its window for the first block of each packet.
        PioSop = 2,
        /// The page to which the chip returns PIO credits.
        Credits = 3,
        Rcvhdrq = 4,
        /// All eager buffers, end to end.
        Eager = 5,
        /// The receive context's user registers.
        Registers = 6,
        /// A word of [`Events`](crate::abi::Events) for each subcontext.
        Events = 7,
        /// `hfi1_status`.
        Status = 8,
        /// A page that the processes of a shared context keep their own state in.
        SharedState = 10,
        /// A rcvhdrq for each of them, which the others fill.
        SharedRcvhdrqs = 11,
        /// The same for eager buffers.
        SharedEager = 12,
        /// The completion ring of SDMA requests.
        Completions = 13,
    }
}

rhfi_bits::bitfields! {
    /// An offset in the file. Regions do not overlap, nor do those of two files, so that taking one
    /// away leaves the page tables of the others alone.
    Offset {
        /// libpsm2 keeps the bits below a page as the place of its own word in the region.
        WITHIN: usize = 31:0;
        REGION: u8 = 39:32;
        SUBCONTEXT: usize = 43:40;
        CONTEXT: usize = 51:44;
    }
}

impl Region {
    /// The offset of byte `within` of the region, for a subcontext of a context.
    pub fn offset(self, (context, subcontext): (usize, usize), within: usize) -> u64 {
        let offset = Offset::CONTEXT.put(context)
            | Offset::SUBCONTEXT.put(subcontext)
            | Offset::REGION.put(self.raw())
            | Offset::WITHIN.put(within);
        offset.raw()
    }

    /// The region of that subcontext which starts at `offset`.
    pub fn at(offset: u64, own: (usize, usize)) -> Option<Self> {
        Self::from_raw(Offset::REGION.get(Offset::from_raw(offset)))
            .filter(|region| region.offset(own, 0) == offset)
    }
}
