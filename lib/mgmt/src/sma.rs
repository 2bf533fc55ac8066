// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The InfiniBand subnet management agent.

use crate::{m_key::Access, Agent, ArbitrationEntry, Hardware, Verdict, PORT};
use rhfi_bits::{read_be, write_be, Bits};
use rhfi_transport::PKEYS;
use rhfi_wire::{
    mad::{
        smp::{self, Attribute, Key, NodeInfo},
        Header, Status, BASE_VERSION, CLASS_VERSION, MAD_LEN,
    },
    Layout, Vl,
};

/// The upper half of the modifier that selects each arbitration table's first block.
const LOW_PRIORITY_BLOCK: u32 = 1;
const HIGH_PRIORITY_BLOCK: u32 = 3;

impl Bits for ArbitrationEntry {
    fn from_bits(bits: u64) -> Self {
        Self {
            vl: Vl::from_bits(bits >> u8::BITS),
            weight: u8::from_bits(bits),
        }
    }

    fn to_bits(self) -> u64 {
        self.vl.to_bits() << u8::BITS | self.weight.to_bits()
    }
}

/// Takes `table`, whose entries are `width` bits each, from `data` if `set`, and then shows it
/// there.
fn exchange<T: Bits>(table: &mut [T], width: usize, set: bool, data: &mut [u8]) {
    let offsets = || (0..usize::MAX).step_by(width);
    if set {
        for (entry, offset) in table.iter_mut().zip(offsets()) {
            *entry = read_be(data, offset, width);
        }
    }
    data.fill(0);
    for (entry, offset) in table.iter().zip(offsets()) {
        write_be(data, offset, width, *entry);
    }
}

/// Accepts the numbers by which a request can name the only port.
pub(crate) fn check_port(number: u32) -> Result<(), Status> {
    (number <= PORT.into())
        .then_some(())
        .ok_or(Status::BadValue)
}

impl Agent {
    /// Turns the request in `mad` into its answer and returns the status of that, or else says
    /// why there is no answer.
    pub(crate) fn subnet(
        &mut self,
        port: &mut impl Hardware,
        header: &Header,
        set: bool,
        trusted: bool,
        mad: &mut [u8; MAD_LEN],
    ) -> Result<Result<(), Status>, Verdict> {
        let offered = mad
            .get(Header::LEN..)
            .and_then(Key::parse)
            .ok_or(Verdict::Drop)?;
        let access = if trusted {
            Access::Full
        } else {
            self.m_key.check(offered.m_key, set, port.now())
        };
        if access == Access::Denied {
            let violations = &mut self.config.violations.m_key;
            *violations = violations.saturating_add(1);
            return Err(Verdict::Drop);
        }

        let data = mad.get_mut(smp::DATA).ok_or(Verdict::Drop)?;
        Ok(match Attribute::from_raw(header.attribute) {
            Some(Attribute::SmInfo) if self.config.capabilities & smp::capability::SM != 0 => {
                return Err(Verdict::Pass);
            }
            Some(Attribute::PortInfo) => {
                self.port_info(port, header.modifier, set, access == Access::Full, data)
            }
            Some(attribute) => self.table(attribute, header.modifier, set, data),
            None => Err(Status::BadAttribute),
        })
    }

    fn table(
        &mut self,
        attribute: Attribute,
        modifier: u32,
        set: bool,
        data: &mut [u8],
    ) -> Result<(), Status> {
        let (block, number) = (modifier >> u16::BITS, modifier & u32::from(u16::MAX));
        let config = &mut self.config;
        match attribute {
            Attribute::NodeDescription if !set => {
                exchange(&mut self.node.description, 8, false, data)
            }
            Attribute::NodeInfo if !set => {
                data.fill(0);
                self.node_info().emit(data);
            }
            // The only GUID is the port's own, which a Set cannot change.
            Attribute::GuidInfo if modifier == 0 => {
                exchange(&mut [self.node.guid], 64, false, data)
            }
            Attribute::PKeyTable if number == 0 => {
                exchange(&mut config.endpoint.pkeys, 16, set, data)
            }
            Attribute::GuidInfo | Attribute::PKeyTable => return Err(Status::BadValue),
            Attribute::SlToVlTable => exchange(&mut config.endpoint.lanes, 4, set, data),
            Attribute::VlArbitration => match block {
                LOW_PRIORITY_BLOCK => exchange(&mut config.arbitration.low, 16, set, data),
                HIGH_PRIORITY_BLOCK => exchange(&mut config.arbitration.high, 16, set, data),
                _ => return Err(Status::BadValue),
            },
            _ => return Err(Status::BadAttribute),
        }
        Ok(())
    }

    fn node_info(&self) -> NodeInfo {
        NodeInfo {
            base_version: BASE_VERSION,
            class_version: CLASS_VERSION,
            node_type: smp::NODE_CHANNEL_ADAPTER,
            ports: PORT,
            system_guid: self.node.guid,
            node_guid: self.node.guid,
            port_guid: self.node.guid,
            partitions: PKEYS as u16,
            device_id: self.node.device_id,
            revision: self.node.revision,
            local_port: PORT,
            vendor_id: self.node.vendor_id(),
        }
    }
}
