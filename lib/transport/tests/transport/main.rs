// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Two QPs that exchange packets under a virtual clock.

mod batches;
mod budgets;
mod compat;
mod completions;
mod opa_mtu;
mod port;
mod progress;
mod properties;
mod qpn;
mod rc;
mod requester;
mod responder;
mod retries;
mod rig;
mod routes;
mod states;
mod traces;
mod unreliable;
