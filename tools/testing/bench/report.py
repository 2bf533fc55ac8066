# SPDX-License-Identifier: MIT

"""report.py DIRECTORY: turns the samples in DIRECTORY into a table, JSON and plots."""

import json
import math
import operator
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

Sample = dict[str, Any]
COUNTS = ("reads", "writes", "interrupts")
C_DRIVER = ("c", "c, piothreshold=0")


@dataclass(frozen=True)
class Row:
    """Compares `ours` with the best of `peers`. The ratio must be `relation` `target`."""

    title: str
    measure: str
    ours: str
    peers: tuple[str, ...]
    relation: str
    target: float
    field: str = "value"


RC_ROWS = (
    Row("RC write, 64 KiB (MiB/s)", "write_64k", "rust", C_DRIVER, ">=", 1.25),
    Row("RC write, 1 MiB (MiB/s)", "write_1m", "rust", C_DRIVER, ">=", 1.25),
    Row("RC read, 64 KiB (MiB/s)", "read_64k", "rust", C_DRIVER, ">=", 1.5),
    Row("RC read, 1 MiB (MiB/s)", "read_1m", "rust", C_DRIVER, ">=", 1.5),
    Row("RC writes of 64 bytes (million/s)", "rate", "rust", C_DRIVER, ">=", 2.5),
    Row("RC send latency, 2 bytes (µs)", "latency", "rust", C_DRIVER, "<=", 0.8),
)
ROWS = (
    *RC_ROWS,
    Row("64-byte writes in lists (million/s)", "rate_lists", "rust", C_DRIVER, ">=", 2.5),
    Row("Kernel instructions, 64-byte write", "kernel_write_64", "rust", C_DRIVER, "<=", 0.6),
    Row("Kernel instructions, 64 KiB write", "kernel_write_64k", "rust", C_DRIVER, "<=", 0.6),
    Row("IPoIB TCP (MiB/s)", "ipoib", "rust", C_DRIVER, ">=", 1),
    Row("IPoIB TCP, connected mode (MiB/s)", "ipoib_cm", "rust", C_DRIVER, ">=", 1),
    Row("PSM2 latency, 8 bytes (µs)", "psm_latency", "rust", ("c",), "<=", 1),
    Row("PSM2 ping-pong, 1 MiB (MB/s)", "psm_bandwidth", "rust", ("c",), ">=", 1),
    Row("PSM2 ping-pong, neither caching TIDs", "psm_bandwidth", "rust", ("c, no TID cache",), ">=", 1),
    Row("RC write, two guests (MiB/s)", "two_guests", "rust", ("rxe",), ">=", 4),
    Row("Register reads per 64-byte write", "rate", "rust", (), "<=", 0.05, "reads"),
    Row("insmod to Init (ms)", "probe", "rust", ("c",), "<=", 1),
    Row("rdma_dim(), classic: median call", "dim_ordinary", "rust", ("c",), "<=", 1),
    Row("rdma_dim(), probing: median call", "dim_ordinary", "probing", ("c",), "<=", 1),
    Row("rdma_dim(), classic: mean call", "dim_call", "rust", ("c",), "<=", 1),
    Row("rdma_dim(), probing: mean call", "dim_call", "probing", ("c",), "<=", 1),
    Row("Writes on 1000 QPs (million/s)", "many_qps", "1000 QPs", ("10 QPs",), ">=", 0.9),
    Row("Writes on 10,000 QPs (million/s)", "most_qps", "10,000 QPs", ("1000 QPs",), ">=", 0.8),
    Row("Memory for a QP (bytes)", "qp_memory", "rust", ("c",), "<=", 1),
    Row("OpenSM's sweep (s)", "sweep", "opensm on rhfi", ("opensm on ibsim",), "<=", 1),
    Row("The same without its routing (s)", "exchanges", "rhfi", ("ibsim",), "<=", 1),
    Row("The fabric's memory (MiB)", "simulator_memory", "rhfi under opensm", (), "<=", 1024),
    Row("Routing (s)", "routing", "rhfi-sm", ("opensm",), "<=", 1 / 20),
    Row("Subnet up on ibsim (s)", "sweep", "rhfi-sm on ibsim", ("opensm on ibsim",), "<=", 1 / 3),
    Row("Subnet up on rhfi-fabric (s)", "sweep", "rhfi-sm on rhfi", ("opensm on rhfi",), "<=", 1 / 3),
    Row("The SM's memory (MiB)", "manager_memory", "rhfi-sm on ibsim", ("opensm on ibsim",), "<=", 0.25),
)
# The WRs whose instructions are counted.
KINDS = {
    "send_2": "RC send, 2 bytes",
    "write_64": "RC write, 64 bytes",
    "write_64k": "RC write, 64 KiB",
    "read_64k": "RC read, 64 KiB",
}
# The host's threads of one lab.
THREADS = {
    "busier_cpu": "Busier vCPU",
    "other_cpu": "Other vCPU",
    "emulator": "Emulator",
    "devices": "Rest of QEMU",
    "value": "In all",
}
# What `make bench ONLY=revision` compares with a revision: title, measure, and whether more is better.
REVISION_ROWS = (
    *((row.title, row.measure, row.relation == ">=") for row in RC_ROWS),
    ("Writes on 1000 QPs (million/s)", "qps_1000", True),
    *((f"Instructions: {title}", f"instructions_{kind}", False) for kind, title in KINDS.items()),
)
OFF = "DIM off"
POLICIES = ("classic", "probing")
DEPTHS = (1, 4, 16, 64)
# What each policy is compared with DIM off in: title, measure, depth, field, and the target of probing.
POLICY_ROWS = (
    ("NVMe depth 64: IOPS", "nvme", 64, "value", (">=", 1.5)),
    ("NVMe depth 64: interrupts per read", "nvme", 64, "interrupts", ("<=", 0.35)),
    ("NVMe depth 1: p99 latency (µs)", "nvme", 1, "p99_us", ("<=", 1.1)),
)
# The same for other loads, which have no targets: title, measure and field.
WORKLOAD_ROWS = (
    ("Mixed writes: IOPS", "mixed", "value"),
    ("Mixed writes: interrupts", "mixed", "interrupts"),
    ("Bursts: IOPS", "bursts", "value"),
    ("Bursts: p99 latency", "bursts", "p99_us"),
    ("Bursts: interrupts", "bursts", "interrupts"),
    ("Beside idle queues: IOPS", "idle", "value"),
    ("Beside idle queues: interrupts", "idle", "interrupts"),
    ("Clock scale 10: IOPS", "scale 10", "value"),
    ("Clock scale 10: interrupts", "scale 10", "interrupts"),
    ("Clock scale 1000: IOPS", "scale 1000", "value"),
    ("Clock scale 1000: interrupts", "scale 1000", "interrupts"),
)
CONFIDENCE = 0.95
RELATIONS = {">=": operator.ge, "<=": operator.le}


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def interval(ratios: list[float]) -> tuple[float, float]:
    """The sign test's confidence interval for the median. Fewer than six ratios give their whole range."""
    count, ordered = len(ratios), sorted(ratios)

    def confidence(cut: int) -> float:
        return float(1 - 2 * sum(math.comb(count, it) for it in range(cut + 1)) / 2**count)

    cut = max((it for it in range(count // 2) if confidence(it) >= CONFIDENCE), default=0)
    return ordered[cut], ordered[-1 - cut]


def spread(ratios: list[float], show: Callable[[float], str] = "{:.2f}".format) -> str:
    """The median, with its confidence interval."""
    return "{} ({}–{})".format(*map(show, (statistics.median(ratios), *interval(ratios))))


@dataclass(frozen=True)
class Figure:
    peer: str
    runs: int
    median: float
    least: float
    most: float
    counts: dict[str, float]

    def __str__(self) -> str:
        if self.runs == 1:
            return number(self.median)
        return f"{number(self.median)} ({number(self.least)}–{number(self.most)})"


class Samples:
    def __init__(self, directory: Path) -> None:
        self.all: list[Sample] = [
            json.loads(line) for file in sorted(directory.glob("*.jsonl")) for line in file.read_text().splitlines()
        ]

    def of(self, measure: str) -> list[Sample]:
        return [it for it in self.all if it["measure"] == measure]

    def ratios(self, measure: str, peers: tuple[str, str], field: str, depth: int | None = None) -> list[float]:
        """The first peer's value divided by the second's, in each round."""
        chosen = [it for it in self.of(measure) if depth in (None, it.get("depth"))]
        ours, theirs = ([it[field] for it in chosen if it["peer"] == peer] for peer in peers)
        return [a / b for a, b in zip(ours, theirs, strict=True)]

    def figure(self, measure: str, peer: str, field: str = "value", depth: int | None = None) -> Figure | None:
        chosen = [it for it in self.of(measure) if it["peer"] == peer and depth in (None, it.get("depth"))]
        if not chosen:
            return None
        values = [it[field] for it in chosen]
        counts = {name: statistics.median(it[name] for it in chosen) for name in COUNTS if name in chosen[0]}
        return Figure(peer, len(values), statistics.median(values), min(values), max(values), counts)


def table(rows: list[list[str]]) -> str:
    """The first row is the heading. With no other, there is no table."""
    if len(rows) == 1:
        return ""
    widths = [max(map(len, column)) for column in zip(*rows)]
    rule = ["=" * width for width in widths]
    lines = (rule, rows[0], rule, *rows[1:], rule)
    return "".join(" ".join(map(str.ljust, line, widths)).rstrip() + "\n" for line in lines)


def compare(samples: Samples) -> tuple[list[Sample], str]:
    results = []
    times = [["Measure", "Ours", "Peer", "The peer's", "Ratio", "Target", "Met"]]
    counts = [["For each message", "Driver", "Reads", "Writes", "Interrupts"]]
    for row in ROWS:
        ours, *peers = (samples.figure(row.measure, peer, row.field) for peer in (row.ours, *row.peers))
        if ours is None:
            continue
        if not all(peers):
            sys.exit(f"{row.title}: there are no samples of one of {row.peers}")
        best = max if row.relation == ">=" else min
        peer = best(filter(None, peers), key=lambda it: it.median, default=None)
        ratio, bounds = ours.median / peer.median if peer else ours.median, None
        shown = number(ratio)
        if peer and ours.runs == peer.runs > 1:
            ratios = samples.ratios(row.measure, (row.ours, peer.peer), row.field)
            ratio, bounds, shown = statistics.median(ratios), interval(ratios), spread(ratios, number)
        met = RELATIONS[row.relation](ratio, row.target)
        target = f"{row.relation} {number(row.target)}"
        results.append(
            {
                "title": row.title,
                "ours": asdict(ours),
                "peer": peer and asdict(peer),
                "ratio": ratio,
                "interval": bounds,
                "target": target,
                "met": met,
            }
        )
        against = [peer.peer, str(peer), shown] if peer else ["", "", ""]
        times.append([row.title, str(ours), *against, target, "yes" if met else "no"])
        if ours.counts and peer and row.field == "value":
            counts += [[row.title.split(" (")[0], it.peer, *map(number, it.counts.values())] for it in (ours, peer)]
    return results, table(times) + "\n" + table(counts)


def against_revision(samples: Samples) -> str:
    """Each ratio is of the two runs of one round, and is above 1 if this tree is the faster."""
    rows = [["Measure", "This tree", "The revision", "Speed-up"]]
    for title, measure, more_is_better in REVISION_ROWS:
        tree, revision = (
            [it["value"] for it in samples.of(measure) if it["peer"] == peer] for peer in ("tree", "revision")
        )
        pairs = zip(tree, revision, strict=True)
        ratios = [ours / theirs if more_is_better else theirs / ours for ours, theirs in pairs]
        if ratios:
            speed_up = spread(ratios, "{:.3f}".format)
            rows.append([title, *(str(samples.figure(measure, peer)) for peer in ("tree", "revision")), speed_up])
    return table(rows)


def kernel_work(samples: Samples) -> tuple[str, str]:
    """The totals for each kind of message, and the functions that have 1% or more of each."""
    rows = [["For each message, at both ends", "Driver", "Instructions", "Bytes copied"]]
    profiles = ""
    for kind, title in {**KINDS, "tcp_64k": "IPoIB TCP, 64 KiB"}.items():
        for it in samples.of(f"kernel_{kind}"):
            rows.append([title, it["peer"], number(it["value"]), number(it["copied"])])
            profiles += f"\n{title}: {it['peer']}\n"
            profiles += "".join(
                f"{count:8.0f} {name}\n" for name, count in it["functions"] if count >= it["value"] / 100
            )
    return table(rows), profiles


def threads(samples: Samples) -> str:
    rows = [["Percent of a host's core", "Driver", *THREADS.values()]]
    for row in RC_ROWS:
        for peer in (row.ours, *row.peers):
            if chosen := [it for it in samples.of(f"threads_{row.measure}") if it["peer"] == peer]:
                shares = (statistics.median(it[field] for it in chosen) for field in THREADS)
                rows.append([row.title.split(" (")[0], peer, *(f"{it:.0f}" for it in shares)])
    return table(rows)


def interrupts_off(samples: Samples) -> str:
    rows = [[it["peer"], str(it["value"])] for it in samples.of("irqsoff")]
    return table([["Longest section with interrupts off", "Thousand instructions"], *rows])


def best_fixed(samples: Samples, depth: int) -> str:
    """It is chosen over all rounds, since the best of one round is partly the luckiest."""
    fixed: set[str] = {it["peer"] for it in samples.of("nvme")} - set(POLICIES)
    return max(sorted(fixed), key=lambda it: statistics.median(samples.ratios("nvme", (it, OFF), "value", depth)))


def policies(samples: Samples) -> tuple[list[Sample], str]:
    """Each ratio is of the two turns of one round."""
    if not samples.of("nvme"):
        return [], ""
    results = []
    rows = [["Measure", "Against", "Its figure", *POLICIES, "Target", "Met"]]

    def judge(title: str, ratio: float, goal: tuple[str, float], ours: Figure, peer: Figure | None) -> list[str]:
        met, target = RELATIONS[goal[0]](ratio, goal[1]), f"{goal[0]} {number(goal[1])}"
        figures = {"ours": asdict(ours), "peer": peer and asdict(peer)}
        results.append({"title": title, **figures, "ratio": ratio, "target": target, "met": met})
        return [target, "yes" if met else "no"]

    for title, measure, depth, field, goal in POLICY_ROWS:
        ratios = [samples.ratios(measure, (policy, OFF), field, depth) for policy in POLICIES]
        ours, off = (samples.figure(measure, peer, field, depth) for peer in (POLICIES[-1], OFF))
        assert ours and off
        verdict = judge(title, statistics.median(ratios[-1]), goal, ours, off)
        rows.append([title, OFF, number(off.median), *map(spread, ratios), *verdict])

    medians = []
    for depth in DEPTHS:
        best = samples.figure("nvme", best_fixed(samples, depth), depth=depth)
        assert best
        ratios = [samples.ratios("nvme", (policy, best.peer), "value", depth) for policy in POLICIES]
        medians.append([statistics.median(it) for it in ratios])
        rows.append([f"NVMe depth {depth}: IOPS", best.peer, number(best.median), *map(spread, ratios), "", ""])
    by_policy = list(zip(*medians))
    for name, values, least in (
        ("mean", [statistics.fmean(it) for it in by_policy], 0.85),
        ("worst", [min(it) for it in by_policy], 0.7),
    ):
        title = f"NVMe IOPS: the {name} of these"
        ours = Figure(POLICIES[-1], len(DEPTHS), values[-1], min(by_policy[-1]), max(by_policy[-1]), {})
        verdict = judge(title, values[-1], (">=", least), ours, None)
        rows.append([title, "the best fixed", "", *(f"{it:.2f}" for it in values), *verdict])
    return results, table(rows)


def workloads(samples: Samples) -> str:
    peers = (*POLICIES, "fixed 32/32")
    rows = [["Against DIM off", *peers]]
    for title, measure, field in WORKLOAD_ROWS:
        if samples.of(measure):
            rows.append([title, *(spread(samples.ratios(measure, (peer, OFF), field)) for peer in peers)])
    return table(rows)


def plot(file: Path, settings: str, series: dict[str, list[tuple[object, ...]]], style: str) -> None:
    if not any(series.values()):
        return
    script = f'set terminal svg size 720,420 noenhanced background "white"\nset grid\n{settings}\n'
    script += "plot " + ", ".join(f'"-" {style} title "{name}"' for name in series) + "\n"
    script += "".join(
        "".join(" ".join(map(str, point)) + "\n" for point in points) + "e\n" for points in series.values()
    )
    file.write_text(subprocess.run(["gnuplot"], input=script, text=True, stdout=subprocess.PIPE, check=True).stdout)


def plot_all(samples: Samples, results: list[Sample], directory: Path) -> None:
    ratios = [
        (
            f'"{it["title"].split(" (")[0]}"',
            it["ratio"],
            *(it.get("interval") or 2 * [it["ratio"]]),
        )
        for it in results
        if it["peer"]
    ]
    plot(
        directory / "ratios.svg",
        'set logscale x 2\nunset key\nset yrange [] reverse\nset offsets 0,0,1,1\nset xlabel "Ours divided by the peer\'s, emulated"',
        {"ratio": list(ratios)},
        "using 2:0:3:4:ytic(1) with xerrorbars pointtype 7",
    )

    curves: dict[str, list[tuple[object, ...]]] = defaultdict(list)
    for peer in (OFF, "fixed 32/32", *POLICIES):
        for depth in DEPTHS:
            rate, latency = (samples.figure("nvme", peer, field, depth) for field in ("value", "mean_us"))
            if rate and latency:
                curves[peer].append((rate.median, latency.median / 1000))
    plot(
        directory / "dim-latency.svg",
        'set key left\nset logscale y 2\nset xlabel "Reads a second at depths 1, 4, 16 and 64, emulated"\n'
        'set ylabel "Mean latency (ms)"',
        curves,
        "with linespoints linewidth 2",
    )

    trace = samples.of("profile")
    steps: dict[str, list[tuple[object, ...]]] = {
        policy: [(it["ms"] / 1000, it["value"]) for it in trace if it["peer"] == policy] for policy in POLICIES
    }
    steps["Depth"] = [(it["ms"] / 1000, it["depth"]) for it in trace if it["peer"] == POLICIES[0]]
    plot(
        directory / "dim-profile.svg",
        'set logscale y 2\nset yrange [0.7:128]\nset key above\nset xlabel "Seconds, emulated"\n'
        'set ylabel "Depth, and the count of the profile"',
        steps,
        "with steps linewidth 2",
    )


def main() -> None:
    directory = Path(sys.argv[1])
    samples = Samples(directory)
    results, text = compare(samples)
    verdicts, by_policy = policies(samples)
    results += verdicts
    totals, profiles = kernel_work(samples)
    (directory / "profiles.txt").write_text(profiles)
    tables = (text, totals, by_policy, *(it(samples) for it in (threads, workloads, interrupts_off, against_revision)))
    text = "\n".join(it for it in tables if it.strip())
    (directory / "results.json").write_text(json.dumps(results, indent=1) + "\n")
    (directory / "results.txt").write_text(text)
    plot_all(samples, results, directory)
    print("These figures are emulated. Each is a median, with the least and the most of its runs.")
    print(f"A ratio to a peer has its {CONFIDENCE:.0%} confidence interval.\n\n{text}")
    print(f"The table, the profiles, the JSON and the plots are in {directory}/")


if __name__ == "__main__":
    main()
