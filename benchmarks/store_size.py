"""A process's first hit from a store of 100,000 entries, against one from a store of 100."""

import tempfile
from pathlib import Path

from timing import Ratio, report, run_python

ROUNDS = 21
PROGRAM = """
import sys, time
import keepwarm

@keepwarm.memoize(save_at_exit=len(sys.argv) > 1)
def square(x):
    return x * x

if len(sys.argv) > 1:
    for x in range(int(sys.argv[1])):
        square(x)
else:
    started = time.perf_counter()
    square(42)
    print(time.perf_counter() - started)
    assert keepwarm.stats().hits == 1
"""

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "main.py").write_text(PROGRAM)

    def run(entries, *arguments):
        return run_python("main.py", *arguments, cwd=folder, KEEPWARM_DIR=f"{folder}/{entries}")

    hit, process = {100_000: [], 100: []}, {100_000: [], 100: []}
    for entries in hit:
        run(entries, entries)
    for _ in range(ROUNDS):
        for entries in hit:
            seconds, printed = run(entries)
            process[entries].append(seconds)
            hit[entries].append(float(printed))
    report(
        Ratio("first hit, 100,000 entries / 100", *hit.values(), at_most=1.5),
        Ratio("whole process, 100,000 entries / 100", *process.values()),
    )
