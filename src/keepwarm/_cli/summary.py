"""What `keepwarm run --summary` prints, from the log lines of all the program's processes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from keepwarm._cli.output import counted

_HIT = re.compile(r".*: hit \(saved ([\d.]+) s\)")
_MISS = re.compile(r"(.*?): miss: (.*) \(took ([\d.]+) s\)")
_MOST_LISTED = 20


def summary(log: Iterable[str]) -> Iterator[str]:
    saved: list[float] = []
    misses: dict[tuple[str, str], list[float]] = defaultdict(list)
    for line in log:
        if miss := _MISS.fullmatch(line):
            misses[miss[1], miss[2]].append(float(miss[3]))
        elif hit := _HIT.fullmatch(line):
            saved.append(float(hit[1]))
    costs = [seconds for each in misses.values() for seconds in each]
    yield (
        f"keepwarm: {counted(len(saved), 'hit')} saved {sum(saved):.2f} s, "
        f"and {counted(len(costs), 'miss', 'misses')} took {sum(costs):.2f} s."
    )
    by_cost = sorted(misses.items(), key=lambda item: -sum(item[1]))
    for (name, reason), seconds in by_cost[:_MOST_LISTED]:
        repeats = f" ({len(seconds)} times)" if len(seconds) > 1 else ""
        yield f"{sum(seconds):8.2f} s  {name}{repeats}: {reason}"
    if rest := by_cost[_MOST_LISTED:]:
        yield f"and {len(rest)} cheaper ones, which KEEPWARM_LOG=misses shows"
