// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The lengths of time that the verbs give as codes.

use core::time::Duration;

/// How long to wait for an acknowledgement, if not for ever. The specification allows from one to
/// four times the nominal time, and this is twice.
pub(crate) fn ack_timeout(code: u8) -> Option<Duration> {
    const UNIT: Duration = Duration::from_nanos(2 * 4096);
    (code != 0).then(|| UNIT.saturating_mul(1u32.checked_shl(code.into()).unwrap_or(u32::MAX)))
}

/// How long to wait for a receiver that is not ready. From code 2 on, every second code doubles
/// it, and the ones between are half way. Zero is the longest.
pub(crate) fn rnr_delay(code: u8) -> Duration {
    const UNIT: Duration = Duration::from_micros(10);
    const CODES: u8 = 32;
    let code = if code == 0 { CODES } else { code.min(CODES) };
    let even = 1u32 << (code / 2);
    UNIT.saturating_mul(if code % 2 == 0 {
        even
    } else {
        even | (even >> 1)
    })
}
