"""What the benchmarks share: paired rounds, fresh processes, and one way to print a ratio."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

RESULTS = Path(__file__).parents[1] / "build/ratios.jsonl"


@dataclass
class Ratio:
    """Two series of seconds from the same rounds, and the target for their ratio."""

    label: str
    above: Sequence[float]
    below: Sequence[float]
    at_least: float | None = None
    at_most: float | None = None

    def ratios(self):
        return [a / b for a, b in zip(self.above, self.below, strict=True)]

    def __str__(self):
        ratios = self.ratios()
        median = statistics.median(ratios)
        times = " / ".join(_duration(statistics.median(each)) for each in (self.above, self.below))
        line = f"{self.label:<52}{median:7.2f}x  ({min(ratios):.2f} to {max(ratios):.2f})  {times}"
        if self.at_least is not None:
            line += f"  at least {self.at_least}: {'met' if median >= self.at_least else 'MISSED'}"
        if self.at_most is not None:
            line += f"  at most {self.at_most}: {'met' if median <= self.at_most else 'MISSED'}"
        return line


def _duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-9:.3g} ns"


def report(*ratios):
    for ratio in ratios:
        print(ratio, flush=True)
    RESULTS.parent.mkdir(exist_ok=True)
    with RESULTS.open("a") as results:  # For the chart.
        print(json.dumps({ratio.label: ratio.ratios() for ratio in ratios}), file=results)


def run_python(*arguments, cwd, **variables):
    """Time a whole process, with bytecode files as users have them. Gives seconds and output."""
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command = [sys.executable, *map(str, arguments)]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - started, done.stdout.decode()
