# SPDX-License-Identifier: MIT

"""instructions.py LOG PEER: counts the kernel's instructions for each WR in QEMU's log of `verbs_cost trace`.

Each sample is a line of JSON, with the mean for one kind of WR, and its share in each function.
"""

import bisect
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

# The system call that ends each WR.
MARK = "__do_sys_getppid"
EXECUTED = re.compile(r"Trace \d+: \w+ \[\w+/(\w+)/")
# QEMU logs an instruction before it knows that an interrupt comes first.
NOT_EXECUTED = "Stopped execution"
STORE = re.compile(r"0x(\w+): .* (?:mov(?:nti)?([bwlq]) +%\w+, .*\)|movs([bwlq]) .*)\s*$")
SIZES = {"b": 1, "w": 2, "l": 4, "q": 8}
# What these store is counted as copied. Short copies that a compiler has inlined are not.
COPIERS = re.compile(r"memcpy|memmove|copy_(to|from)_(user|nontemporal)|copy_user|rep_movs")


class Symbols:
    def __init__(self, kallsyms: Path) -> None:
        lines = sorted((int(it[0], 16), it[2]) for it in map(str.split, kallsyms.read_text().splitlines()))
        self.starts, self.names = zip(*lines)
        self.marks = {start for start, name in lines if name == MARK}

    def at(self, address: int) -> str:
        return str(self.names[bisect.bisect(self.starts, address) - 1])


def read_log(log: Path, marks: set[int]) -> tuple[list[Counter[int]], dict[int, int]]:
    """How often each address has been executed for each WR, and the bytes that it stores."""
    wrs: list[Counter[int]] = [Counter()]
    stores = {}
    address = 0
    with log.open() as lines:
        for line in lines:
            if executed := EXECUTED.match(line):
                address = int(executed[1], 16)
                if address in marks and wrs[-1].total() > 1:
                    wrs.append(Counter())
                wrs[-1][address] += 1
            elif line.startswith(NOT_EXECUTED):
                wrs[-1][address] -= 1
            elif store := STORE.match(line):
                stores[int(store[1], 16)] = SIZES[store[2] or store[3]]
    return wrs[1:-1], stores


def demangled(names: list[str]) -> list[str]:
    text = subprocess.run(["c++filt"], input="\n".join(names), text=True, stdout=subprocess.PIPE, check=True).stdout
    return re.sub(r"\[\w+\]", "", text).splitlines()


def main() -> None:
    log, peer = Path(sys.argv[1]), sys.argv[2]
    symbols = Symbols(log.with_suffix(".symbols"))
    first, *kinds = log.with_suffix(".kinds").read_text().split()
    each = int(first)
    wrs, stores = read_log(log, symbols.marks)
    if len(wrs) != each * len(kinds):
        sys.exit(f"{log} has {len(wrs)} WRs, not {each * len(kinds)}")
    for index, kind in enumerate(kinds):
        functions: Counter[str] = Counter()
        copied = 0
        # The dearest is left out, since some periodic work of the kernel's may have fallen into it.
        kept = sorted(wrs[index * each :][:each], key=Counter.total)[:-1]
        for address, count in sum(kept, Counter[int]()).items():
            name = symbols.at(address)
            functions[name] += count
            copied += count * stores.get(address, 0) if COPIERS.search(name) else 0
        names, counts = zip(*functions.most_common())
        shares = [(name, count / len(kept)) for name, count in zip(demangled(list(names)), counts)]
        sample = {"value": functions.total() / len(kept), "copied": copied / len(kept), "functions": shares}
        print(json.dumps({"measure": f"kernel_{kind}", "peer": peer, **sample}))


if __name__ == "__main__":
    main()
