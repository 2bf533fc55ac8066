// SPDX-License-Identifier: MIT

//! Messages on a byte stream.

use serde::{de::DeserializeOwned, Serialize};
use serde_bytes::ByteBuf;
use std::io::{self, Read, Write};

/// The most data in one message.
const CHUNK: usize = 32 << 10;

pub(crate) fn send(mut stream: impl Write, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&rmp_serde::to_vec(message).map_err(io::Error::other)?)
}

/// The next message, or `None` once the stream has ended or broken.
pub(crate) fn receive<T: DeserializeOwned>(stream: impl Read) -> Option<T> {
    rmp_serde::from_read(stream).ok()
}

/// The next bytes of `source`, or `None` once it has ended or broken.
pub(crate) fn chunk(mut source: impl Read) -> Option<ByteBuf> {
    let mut bytes = vec![0; CHUNK];
    let len = source.read(&mut bytes).ok().filter(|&len| len > 0)?;
    bytes.truncate(len);
    Some(bytes.into())
}
