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

/// Stock hfi1 sets this off as it loads, on any kernel with tracing: the formats of its IPoIB trace
/// events follow pointers. Lockdep selects tracing, so the debug kernel cannot do without.
const BAD_TRACE_FORMAT: &str = " at test_double_dereference+";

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
    let expected = message.starts_with("WARNING:") && message.contains(BAD_TRACE_FORMAT);
    !expected && SIGNS.iter().any(|sign| message.starts_with(sign))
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

    #[test]
    fn only_the_warning_of_a_trace_format_is_let_pass() {
        let line = |function| {
            format!("[  1.8] WARNING: kernel/trace/trace_events.c:421 at {function}+0x204/0x2f0")
        };
        assert!(!is_fault(&line("test_double_dereference")));
        assert!(is_fault(&line("test_event_printk")));
        assert!(is_fault(
            "[  1.8] BUG: fault at test_double_dereference+0x1/0x2"
        ));
    }
}
