// SPDX-License-Identifier: MIT

//! What is read of a port, and how it compares with its peer.

use crate::{
    client::{Address, Client},
    fields::{self, one, Abilities, EXTENDED_SPEEDS, SPEEDS, WIDTHS},
    options::Options,
    report::Report,
};
use anyhow::{Context, Result};
use rhfi_topology::Rate;
use rhfi_wire::mad::{
    smp::{speed, width, Attribute, NodeInfo, NodeType, PortInfo},
    subnet::{Request, VendorPortInfo},
};

const BULL: u32 = 0x119f;

/// Whether a node is known to answer [`Attribute::VendorPortInfo`].
fn has_vendor_info(node: &NodeInfo) -> bool {
    match node.device_id {
        0x1003..=0x101b | 0xa2d2 | 0xc738..=0xc73b | 0xc839 | 0xcb20 | 0xcf08 | 0xcf09 | 0xd2f0 => {
            true
        }
        0x1b02
        | 0x1b33
        | 0x1b40
        | 0x1b41
        | 0x1b50
        | 0x1b60
        | 0x1b61
        | 0x1b73
        | 0x1b83
        | 0x1b93
        | 0x1b94
        | 0x1ba0
        | 0x1bb4
        | 0x1bb5
        | 0x1bc4..=0x1bc6
        | 0x1bd0..=0x1bd5
        | 0x1bf0 => node.vendor_id == BULL,
        _ => false,
    }
}

pub(crate) fn read_node(client: &mut Client<'_>, address: &Address) -> Result<NodeInfo> {
    client
        .ask(address, Request::get(Attribute::NodeInfo, 0))
        .context("smp query nodeinfo failed")
}

pub(crate) fn is_switch(node: &NodeInfo) -> bool {
    node.node_type == NodeType::Switch.raw()
}

pub(crate) struct Port {
    pub(crate) address: Address,
    pub(crate) number: u8,
    pub(crate) info: PortInfo,
    pub(crate) abilities: Abilities,
    pub(crate) vendor: Option<VendorPortInfo>,
}

impl Port {
    /// Reads a port and shows it. In JSON it has the name `key`.
    pub(crate) fn query(
        client: &mut Client<'_>,
        (options, report): (&Options, &mut Report),
        key: &str,
        node: &NodeInfo,
        (address, number): (Address, u8),
    ) -> Result<Self> {
        let mut get = |number: u8| {
            client.ask::<PortInfo>(&address, Request::get(Attribute::PortInfo, number.into()))
        };
        let own = is_switch(node)
            .then(|| get(0))
            .transpose()
            .context("smp query port 0 portinfo failed")?;
        let info = get(number).context("smp query portinfo failed")?;
        let abilities = Abilities::new(&own.unwrap_or(info), own.is_none() || number == 0);
        let mut port = Self {
            address,
            number,
            info,
            abilities,
            vendor: None,
        };
        port.show(options, report, key);
        if options.vendor_info && has_vendor_info(node) {
            let request = Request::get(Attribute::VendorPortInfo, number.into());
            port.vendor = Some(
                client
                    .ask(&port.address, request)
                    .context("smp query ext portinfo failed")?,
            );
            port.show_vendor(report, key);
        }
        Ok(port)
    }

    pub(crate) fn show(&self, options: &Options, report: &mut Report, key: &str) {
        let fields = fields::of_port(&self.info, self.abilities, options.show_keys);
        report.block(key, "Port info", (&self.address, self.number), fields);
    }

    pub(crate) fn show_vendor(&self, report: &mut Report, key: &str) {
        let fields = fields::of_vendor(&self.vendor.unwrap_or_default());
        report.block(
            &format!("{key}_mlnx_ext"),
            "MLNX ext Port info",
            (&self.address, self.number),
            fields,
        );
    }

    /// The masks of the widths, speeds and extended speeds that the port would train to.
    fn enabled(&self) -> [u8; 3] {
        let info = &self.info;
        let extended = match info.extended_speed_enabled {
            _ if !self.abilities.extended_speeds => 0,
            speed::EXTENDED_DISABLED => 0,
            speed::EXTENDED_SUPPORTED => info.extended_speed_supported,
            mask => mask,
        };
        let widths = if info.width_enabled == width::SUPPORTED {
            info.width_supported
        } else {
            info.width_enabled
        };
        let speeds = if info.speed_enabled == speed::SUPPORTED {
            info.speed_supported
        } else {
            info.speed_enabled
        };
        [widths, speeds, extended]
    }

    /// The ways in which the link runs below what both its ends allow.
    pub(crate) fn shortfalls(&self, peer: &Self) -> Vec<String> {
        let [widths, speeds, extended] =
            std::array::from_fn(|index| self.enabled()[index] & peer.enabled()[index]);
        let widest = Rate::widest(widths).map(|lanes| {
            Rate {
                lanes,
                ..Rate::default()
            }
            .width_bit()
        });
        let fastest = |mask: u8| mask.checked_ilog2().map(|bit| 1 << bit);
        let checks = [
            ("width", WIDTHS, self.info.width_active, widest),
            // The first field means nothing at an extended speed.
            (
                "speed",
                SPEEDS,
                self.info.speed_active,
                fastest(speeds).filter(|_| extended == 0),
            ),
            (
                "extended speed",
                EXTENDED_SPEEDS,
                self.info.extended_speed_active,
                fastest(extended),
            ),
        ];
        let below = checks
            .into_iter()
            .filter_map(|(what, names, active, best)| {
                let best = best.filter(|&best| best != active)?;
                Some(format!(
                    "Peer ports operating at active {what} {active} rather than {best} ({})",
                    one(names, best, None)
                ))
            });
        let fdr10 = self.vendor.zip(peer.vendor).filter(|(a, b)| {
            extended == 0 && a.speed_enabled & b.speed_enabled & !a.speed_active & 1 != 0
        });
        below
            .chain(fdr10.map(|_| {
                format!(
                    "Peer ports operating at active speed {} rather than FDR10",
                    self.info.speed_active
                )
            }))
            .collect()
    }
}
