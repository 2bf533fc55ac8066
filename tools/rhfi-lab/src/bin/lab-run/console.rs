// SPDX-License-Identifier: MIT

//! Watches a guest's console for signs of a sick kernel.

use std::{
    collections::VecDeque,
    io::{BufRead, BufReader, Read},
};

/// How the kernel's reports of its own faults begin.
const SIGNS: &[&str] = &[
    "BUG:",
    "kernel BUG at",
    "WARNING:",
    "Oops",
    "Kernel panic",
    "general protection fault",
    "rust_kernel: panicked",
    "rcu: INFO:",
    "INFO: task ",
    "INFO: trying to register non-static key",
];

/// The lines that are kept of a console.
const TAIL_LINES: usize = 40;

/// What a console showed.
#[derive(Default)]
pub(crate) struct Report {
    /// Whether the kernel reported a fault.
    pub(crate) sick: bool,
    /// The last lines that were not passed on.
    pub(crate) tail: VecDeque<String>,
}

fn is_fault(line: &str) -> bool {
    // Only the start counts, because messages may quote names that users chose.
    let message = line
        .split_once("] ")
        .map_or(line, |(_time, message)| message);
    let message = message.trim_start_matches("watchdog: ");
    SIGNS.iter().any(|sign| message.starts_with(sign))
}

/// Reads `console` to its end. It is passed on to stderr from the first fault on.
pub(crate) fn watch(name: &str, console: impl Read, verbose: bool) -> Report {
    let mut report = Report::default();
    for bytes in BufReader::new(console).split(b'\n').map_while(Result::ok) {
        let text = String::from_utf8_lossy(&bytes);
        report.sick |= is_fault(&text);
        let line = format!("{name}: {}", text.trim_end());
        if report.sick || verbose {
            eprintln!("{line}");
        } else {
            report.tail.push_back(line);
            report
                .tail
                .drain(..report.tail.len().saturating_sub(TAIL_LINES));
        }
    }
    report
}

#[cfg(test)]
mod tests {
    use super::is_fault;

    #[test]
    fn a_fault_is_known_by_the_start_of_its_message() {
        assert!(is_fault(
            "[    3.1] WARNING: lib/x.c:1 at f+0x1/0x2, CPU#0: sh/1"
        ));
        assert!(is_fault(
            "[   30.0] watchdog: BUG: soft lockup - CPU#0 stuck for 22s!"
        ));
        assert!(!is_fault("[    3.1] rhfi: cannot read \"BUG: 1\""));
    }
}
