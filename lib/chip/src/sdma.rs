// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The SDMA engines, which fetch packets from host memory.
//!
//! Each reads a ring of descriptors, and a write of the ring's tail sets it going. The pieces of a
//! packet together are its PBC and what follows that in a send context.

rhfi_bits::fields! {
    /// [`Reg::SendDmaCtrl`](crate::Reg::SendDmaCtrl).
    ctrl {
        ENABLE: bool = 0;
        HALT: bool = 1;
        CLEAN_UP: bool = 2;
        INTERRUPTS: bool = 3;
    }

    /// [`Reg::SendDmaStatus`](crate::Reg::SendDmaStatus).
    status {
        HALTED: bool = 56;
        CLEANED_UP: bool = 57;
    }

    /// [`Reg::SendDmaLenGen`](crate::Reg::SendDmaLenGen).
    ring {
        /// In [`RING_GROUP`](super::RING_GROUP)s.
        DESCRIPTORS: usize = 15:6;
        /// That of the first lap.
        GENERATION: usize = 17:16;
        CHECK_GENERATION: bool = 18;
    }

    /// [`Reg::SendDmaMemory`](crate::Reg::SendDmaMemory): the engine's part of the chip's memory.
    memory {
        FIRST: usize = 11:0;
        BLOCKS: usize = 27:16;
    }

    /// The first word of a descriptor.
    piece {
        ADDRESS: u64 = 47:0;
        BYTES: usize = 61:48;
        LAST: bool = 62;
        FIRST: bool = 63;
    }

    /// The second word of a descriptor.
    options {
        WRITE_HEAD: bool = 0;
        INTERRUPT: bool = 1;
        /// Counts the laps of the ring.
        GENERATION: usize = 3:2;
        /// Zero, unless the chip is to keep or generate the header.
        HEADER_MODE: u8 = 15:13;
    }

    /// [`Reg::SendDmaEngErrStatus`](crate::Reg::SendDmaEngErrStatus). Each halts the engine.
    error {
        PARTIAL_DWORD: bool = 0;
        GENERATION: bool = 1;
        TOO_LONG: bool = 2;
        TAIL_OUT_OF_BOUNDS: bool = 3;
        FIRST_DESCRIPTOR: bool = 4;
        MEMORY_READ: bool = 5;
        /// Comes with every halt, also one that the host asked for.
        HALTED: bool = 6;
        LENGTH_MISMATCH: bool = 7;
        TOO_MANY_DESCRIPTORS: bool = 8;
        HEADER_SELECT: bool = 10;
    }
}

/// The size of a descriptor.
pub const DESCRIPTOR_LEN: usize = 2 * size_of::<u64>();
/// A ring's length is a multiple of this.
pub const RING_GROUP: usize = 64;
/// The most descriptors of one packet.
pub const MAX_PIECES: usize = 64;
