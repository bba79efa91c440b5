"""Draws the README's chart from the ratios that the other benchmarks last reported."""

import json
import statistics
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure
from timing import RESULTS

# The start of a benchmark's label, and what the chart calls it.
BARS = {
    "20 kernels, warm: cache=True": "Numba: a warm process, against cache=True",
    "stumpy, warm": "keepwarm run: stumpy's second run, against python",
    "transformer, warm": "JAX: a transformer's first result, against JAX's cache",
    "diffrax, warm": "JAX: a Diffrax gradient, against JAX's cache",
    "Repeated small call": "memoize: a small hit, against the best of four",
    "100 MB array argument": "memoize: a 100 MB argument, against the best of four",
    "a warm process, cython.inline": "Cython: a warm process, against cython.inline",
    "a cold process, Numba's": "kernel.jit: a cold process, against Numba",
}

latest = {}
for line in RESULTS.read_text().splitlines():
    latest.update(json.loads(line))
ratios = [next(latest[label] for label in latest if label.startswith(start)) for start in BARS]
medians = list(map(statistics.median, ratios))
spread = [
    [abs(end(each) - m) for each, m in zip(ratios, medians, strict=True)] for end in (min, max)
]

rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "keepwarm", "font.family": "sans-serif"})
figure = Figure(figsize=(8, 0.9 + 0.32 * len(BARS)), layout="constrained")
axes = figure.subplots()
bars = axes.barh(list(BARS.values()), medians, xerr=spread, color="#d9622b", ecolor="#555")
axes.bar_label(bars, fmt="%.1fx", padding=4)
axes.axvline(1, color="#555", linewidth=1, linestyle=":")
axes.set_xlabel("Times as fast as the peer (median and range)")
axes.margins(x=0.1)
axes.invert_yaxis()
axes.spines[["top", "right"]].set_visible(False)
no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
figure.savefig(Path(__file__).parents[1] / "docs/speed.svg", metadata=no_metadata)
