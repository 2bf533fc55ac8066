// SPDX-License-Identifier: MIT

//! Records packets in a pcap file, wrapped in the Extensible Record Format (ERF).

use anyhow::{Context, Result};
use pcap_file::{
    pcap::{PcapHeader, PcapPacket, PcapWriter},
    DataLink,
};
use rhfi_chip::rxe::{RcvBthQp, KDETH_QP_PREFIX};
use rhfi_fabric::packet::{Format, Packet};
use rhfi_wire::{header::Common, mad, Layout, Qpn, DWORD};
use std::{
    fs::File,
    path::Path,
    time::{Duration, SystemTime},
};

const ERF_HEADER_LEN: usize = 16;
const VARYING_LENGTH: u8 = 1 << 2;
const INTERFACES: usize = 4;

/// The types of ERF record.
const INFINIBAND: u8 = 21;
const OMNI_PATH_SNOOP: u8 = 28;
const OMNI_PATH_9B: u8 = 29;

/// InfiniBand's link CRC, which Omni-Path does not have.
const NO_VCRC: [u8; 2] = [0; 2];

/// The longest packet that InfiniBand's 11 bits of PktLen allow.
const MAX_INFINIBAND_LEN: usize = 0x7ff * DWORD;

fn is_omni_path_mad(mut packet: &[u8]) -> Option<bool> {
    let whole = packet;
    let common = Common::take(&mut packet)?;
    let header = mad::Header::parse(whole.get(common.payload_offset()..)?)?;
    Some(common.bth.dest_qp <= Qpn::GSI && header.base_version == mad::opa::VERSION)
}

/// The type of record whose dissector knows `packet`, and the bytes that it expects.
fn wrap(packet: &Packet) -> (u8, Vec<u8>) {
    let bytes = &packet.bytes[..];
    if packet.format == Format::Bypass {
        // Port 1, outbound, and the PBC.
        let snoop = [1, 0, 0, 0, 0, 0, 0, 0];
        let pbc = rhfi_chip::txe::Pbc::PACKET_BYPASS
            .mask()
            .raw()
            .to_le_bytes();
        (OMNI_PATH_SNOOP, [&snoop, &pbc, bytes].concat())
    } else if is_omni_path_mad(bytes) == Some(true)
        || packet.is_kdeth(RcvBthQp::KDETH_QP.put(KDETH_QP_PREFIX))
        || bytes.len() > MAX_INFINIBAND_LEN
    {
        (OMNI_PATH_9B, bytes.to_vec())
    } else {
        (INFINIBAND, [bytes, &NO_VCRC].concat())
    }
}

fn record(time: Duration, sender: usize, packet: &Packet) -> Vec<u8> {
    let (kind, bytes) = wrap(packet);
    let seconds = ((time.as_nanos() << u32::BITS) / Duration::from_secs(1).as_nanos()) as u64;
    let [record_len, lost, wire_len] =
        [ERF_HEADER_LEN + bytes.len(), 0, bytes.len()].map(|count| (count as u16).to_be_bytes());
    let flags = VARYING_LENGTH | (sender % INTERFACES) as u8;
    [
        &seconds.to_le_bytes()[..],
        &[kind, flags],
        &record_len,
        &lost,
        &wire_len,
        &bytes,
    ]
    .concat()
}

/// Creates the file. It is complete after every packet, since the fabric ends by being killed.
pub(super) fn recorder(path: &Path) -> Result<impl FnMut(usize, &Packet)> {
    let context = || format!("cannot write the capture to {}", path.display());
    let header = PcapHeader {
        datalink: DataLink::ERF,
        ..PcapHeader::default()
    };
    let mut writer = Some(
        PcapWriter::with_header(File::create(path).with_context(context)?, header)
            .with_context(context)?,
    );

    Ok(move |sender, packet: &Packet| {
        let Some(file) = &mut writer else { return };
        let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let bytes = record(time, sender, packet);
        if let Err(error) = file.write_packet(&PcapPacket::new(time, bytes.len() as u32, &bytes)) {
            tracing::error!("the capture ends here: {:#}", anyhow::Error::from(error));
            writer = None;
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rhfi_wire::{kdeth::qpn, packet::Headers};

    #[test]
    fn what_infiniband_cannot_carry_is_recorded_as_omni_path() {
        for (dest_qp, payload_len, kind) in [
            (Qpn::new(7), 4096, INFINIBAND),
            (Qpn::new(7), 8192, OMNI_PATH_9B),
            (qpn::PREFIX.put(KDETH_QP_PREFIX), 36, OMNI_PATH_9B),
        ] {
            let headers = Headers {
                dest_qp,
                payload_len,
                ..Headers::default()
            };
            let mut bytes = vec![0; headers.packet_len()];
            headers.emit(&mut bytes).unwrap();
            let format = Format::InfiniBand { sc4: false };
            assert_eq!(wrap(&Packet { format, bytes }).0, kind);
        }
    }
}
