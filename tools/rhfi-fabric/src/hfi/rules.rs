// SPDX-License-Identifier: MIT

//! The rules of the chip, and the record of those that its host has broken.
//!
//! Each is something that hfi1 takes care to do, in the function that the rule names.

use super::{Adapter, Host};
use serde::{Deserialize, Serialize};

macro_rules! rules {
    ($($rule:ident $name:literal $function:literal $need:literal;)*) => {
        /// Something that a driver must do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Rule {
            $(#[doc = $need] $rule,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            /// Its name in [`Violation::rule`].
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)*
                }
            }

            fn need(self) -> &'static str {
                match self {
                    $(Self::$rule => concat!($need, " (hfi1: ", $function, ")"),)*
                }
            }
        }
    };
}

rules! {
    KdethPrefix "kdeth-prefix" "init_kdeth_qp"
        "Send no verbs packet to a QPN that starts with the KDETH prefix";
    UninitializedMemory "uninitialized-memory" "write_uninitialized_csrs_and_memories"
        "Write each memory that has no parity after a reset, before the chip is used";
    CreditOverrun "credit-overrun" "set_up_vl15"
        "Use no more link credits than the neighbor has";
    StaleCredits "stale-credits" "reset_link_credits"
        "Enter a new link with the credit manager reset, no limits, and the neighbor's AU";
    CmResetPending "cm-reset-pending" "__cm_reset"
        "Wait for the credit manager's reset before setting a limit";
    CreditTimer "credit-timer" "init_txe"
        "Set the credit return timer before the link comes up";
    ShortPsns "short-psns" "bringup_serdes"
        "Enable 31-bit PSNs before the link comes up";
    EnabledAtUnfreeze "enabled-at-unfreeze" "handle_freeze"
        "Disable the SDMA engines and the kernel's send contexts before an unfreeze";
    SerdesNotReset "serdes-not-reset" "fabric_serdes_reset"
        "Load the fabric SerDes again before each Polling";
    LogicalStateUp "logical-state-up" "goto_offline"
        "See the logical state go Down before the next Polling";
    OfflineTwice "offline-twice" "set_link_state"
        "Do not ask for Offline after the firmware's start, or twice in a row";
    ResetUnderLink "reset-under-link" "_dc_shutdown"
        "Take the link Offline before resetting the link layer";
    DisableWithoutTail "disable-without-tail" "hfi1_rcvctrl"
        "Disable a receive context with tail updates on";
    DisableBeforeHalt "disable-before-halt" "sc_restart"
        "Wait for a failed send context to halt before disabling it";
    PioBlockZero "pio-block-zero" "init_send_contexts"
        "Give PIO block 0 to no send context";
    PioOverlap "pio-overlap" "init_send_contexts"
        "Give each enabled send context blocks of its own, within the PIO memory";
    RcvArrayOverlap "rcv-array-overlap" "hfi1_create_ctxtdata"
        "Give each enabled receive context entries of its own, within RcvArray";
    ChangedWhileEnabled "changed-while-enabled" "hfi1_rcvctrl"
        "Set a receive context's rings and job key only while it is disabled";
    UnmappedBuffer "unmapped-buffer" "__clear_tid_node"
        "Keep a buffer mapped for as long as a KDETH packet can reach it through RcvArray";
    CleanupWhileHalting "cleanup-while-halting" "sdma_action_table"
        "Ask for an SDMA engine's clean-up with HALT clear";
    UntunedSerdes "untuned-serdes" "tune_serdes"
        "Give the 8051 a tuning method and each physical lane's loss before Polling";
    FirstOffer "first-offer" "hfi1_init_dd"
        "Offer nothing beside 4X and 25 Gb/s in the first Polling";
    ResourceNotOwned "resource-not-owned" "acquire_chip_resource"
        "Own the SBus, the EPROM or an I2C bus alone while using it";
    FlagsWithoutMutex "flags-without-mutex" "acquire_hw_mutex"
        "Hold the ASIC's mutex to change its ownership flags";
    RunningTooHot "running-too-hot" "handle_temp_err"
        "Stop the 8051 at the critical temperature";
}

/// A rule that the host has broken. The names of the fields are JSON keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    /// The [`Rule::name`].
    pub rule: String,
    /// How often it was broken.
    pub count: u64,
    /// What the chip needs, and where hfi1 shows that.
    pub need: String,
    /// What it was broken on the first time, such as a register.
    pub first: String,
}

impl<H: Host> Adapter<H> {
    /// Records that the host has broken `rule` on `subject`.
    pub(super) fn violate(&mut self, rule: Rule, subject: impl std::fmt::Debug) {
        let violations = &mut self.stats.violations;
        match violations.iter_mut().find(|it| it.rule == rule.name()) {
            Some(known) => known.count += 1,
            None => {
                tracing::info!("{}: violation {}: {subject:?}", self.name, rule.name());
                violations.push(Violation {
                    rule: rule.name().into(),
                    count: 1,
                    need: rule.need().into(),
                    first: format!("{subject:?}"),
                });
            }
        }
    }
}
