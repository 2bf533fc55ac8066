// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What a process may send, in the two forms in which that is enforced: as the checks of its send
//! context, for PIO, and as code, for SDMA, whose engines all senders share.

use crate::refusal::{require, Refusal};
use rhfi_chip::{
    rxe::KDETH_QP_PREFIX,
    txe::{Pbc, SendChecks, SendCtxtCheckJobKey, SendCtxtCheckOpcode, SendCtxtCheckSlid},
};
use rhfi_transport::{OpaPortParams, PortParams};
use rhfi_wire::{
    header::{Bth, Lnh, Lrh},
    kdeth::{qpn, Kdeth},
    JobKey, OpaMtu, PKey, PortState, Sc, Vl,
};

/// The opcodes of processes have these bits: hfi1's `USER_OPCODE_CHECK_VAL`.
const USER_OPCODES: u8 = 0xc0;

/// The keys of a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendPolicy {
    job_key: JobKey,
    pkey: Option<PKey>,
}

impl SendPolicy {
    /// That of a new context, which can send nothing until it has a P_Key.
    pub fn new(job_key: JobKey) -> Self {
        Self {
            job_key,
            pkey: None,
        }
    }

    /// Chooses the P_Key, which must be one of the port's.
    pub fn set_pkey(&mut self, port: &PortParams, pkey: PKey) -> Result<(), Refusal> {
        require(pkey.full() != PKey::DEFAULT, Refusal::ManagementPKey)?;
        require(Self::port_has(port, pkey), Refusal::UnknownPKey)?;
        self.pkey = Some(pkey);
        Ok(())
    }

    fn port_has(port: &PortParams, pkey: PKey) -> bool {
        pkey.base() != 0 && port.exact_pkey_index(pkey).is_some()
    }

    /// The P_Key, unless the SM has taken it from the port since.
    pub fn pkey(&self, port: &PortParams) -> Option<PKey> {
        self.pkey.filter(|&pkey| Self::port_has(port, pkey))
    }

    /// For `SendCtxtCheckEnable`.
    pub fn checks(&self, port: &PortParams) -> SendChecks {
        let all = SendChecks::FIELDS
            .iter()
            .fold(0, |all, (_, bits)| all | bits);
        // A LID of more than 16 bits cannot be in a KDETH packet.
        let banned = self.pkey(port).is_none() || port.lid.to_9b().is_none();
        SendChecks::KDETH.replace(SendChecks::from_raw(all), banned)
    }

    /// For `SendCtxtCheckOpcode`.
    pub fn opcodes() -> SendCtxtCheckOpcode {
        SendCtxtCheckOpcode::VALUE.put(USER_OPCODES) | SendCtxtCheckOpcode::MASK.put(USER_OPCODES)
    }

    /// For `SendCtxtCheckJobKey`.
    pub fn job_keys(&self) -> SendCtxtCheckJobKey {
        SendCtxtCheckJobKey::VALUE.put(self.job_key) | SendCtxtCheckJobKey::MASK.put(u16::MAX)
    }

    /// For `SendCtxtCheckSlid`.
    pub fn slids(port: &PortParams) -> SendCtxtCheckSlid {
        let mask = !port.path_mask() as u16;
        SendCtxtCheckSlid::VALUE.put(port.lid.to_9b().unwrap_or(0) & mask)
            | SendCtxtCheckSlid::MASK.put(mask)
    }

    /// Checks the headers of a packet for SDMA, and returns the MTU of its VL.
    pub(crate) fn check(
        &self,
        port: &OpaPortParams,
        pbc: Pbc,
        (lrh, bth, kdeth): (&Lrh, &Bth, Kdeth),
    ) -> Result<OpaMtu, Refusal> {
        // The tables of a port that is coming up are not yet those that the process has read.
        require(port.state == PortState::Active, Refusal::PortDown)?;
        require(
            lrh.version == 0
                && lrh.next == Lnh::Bth.raw()
                && qpn::PREFIX.get(bth.dest_qp) == KDETH_QP_PREFIX,
            Refusal::NotKdeth,
        )?;
        require(bth.opcode & USER_OPCODES == USER_OPCODES, Refusal::Opcode)?;
        require(port.owns(lrh.slid), Refusal::Slid)?;
        require(
            bth.pkey == self.pkey(port).ok_or(Refusal::NoPKey)?,
            Refusal::PKey,
        )?;
        require(Kdeth::JOB_KEY.get(kdeth) == self.job_key, Refusal::JobKey)?;

        let vl = port.channels.sc_to_vl(Sc::join(lrh.vl, Pbc::SC4.get(pbc)));
        let usable = vl == Pbc::VL.get(pbc) && vl.get() < port.operational_vls.min(Vl::DATA_VLS);
        port.opa_vl_mtu(vl).filter(|_| usable).ok_or(Refusal::Vl)
    }
}
