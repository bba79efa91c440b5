"""Unchanged packages under `keepwarm run`, beside `python` with their own caches on.

It compares the CPU time of warm runs, and checks that every run gives the same output. JAX's own
cache has its thresholds at zero. To install the packages:

    pip install --constraint constraints.txt --editable ".[numba,jax]" --group bench-packages
"""

import argparse
import contextlib
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

from package_workloads import JAX, NUMBA, TEST_SUITES
from timing import Ratio, report

MEMORY_CAP = 8 * 2**30
# A package gets no further round once its rounds have taken this long.
SECONDS_FOR_ROUNDS = 20
AT_LEAST = {"stumpy": 10}
FRAME = """
import hashlib, warnings
import numpy as np
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
{work}
print(hashlib.sha256(np.asarray(result, float).tobytes()).hexdigest())
"""


class Run(NamedTuple):
    seconds: float
    peak_megabytes: int
    output: str


def run(folder, arguments, variables):
    """All caches of the process go in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {
        "KEEPWARM_DIR": f"{folder}/store",
        "KERAS_BACKEND": "jax",
        "KERAS_HOME": f"{folder}/keras",
        "NUMBA_CACHE_DIR": f"{folder}/numba",
        "PYTENSOR_FLAGS": f"base_compiledir={folder}/pytensor,cxx=",
        **variables,
    }
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with subprocess.Popen(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{arguments} ended with status {status} in {folder}:\n{output}"
    return Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024, output)


def run_plain(folder, *arguments):
    own_cache = {
        "JAX_COMPILATION_CACHE_DIR": f"{folder}/plain/jax",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "0",
    }
    return run(folder / "plain", arguments, own_cache)


def run_ours(folder, *arguments):
    return run(folder / "ours", ("-m", "keepwarm", "run", *arguments), {})


def compare(folder, work, most_rounds):
    name, script, warmed = folder.name, folder / "main.py", folder / "plain/warmed"
    source = FRAME.format(work=textwrap.dedent(work))
    if not script.exists() or script.read_text() != source:  # Numba's cache goes by its date.
        folder.mkdir(parents=True, exist_ok=True)
        warmed.unlink(missing_ok=True)
        script.write_text(source)
    first_runs = [] if warmed.exists() else [run_plain(folder, script)]
    warmed.touch()
    first_runs.append(run_ours(folder, script))  # Always, as keepwarm may have been edited.
    plain, ours = [], []
    while len(ours) < most_rounds and sum(r.seconds for r in plain + ours) < SECONDS_FOR_ROUNDS:
        plain.append(run_plain(folder, script))
        ours.append(run_ours(folder, script))
    outputs = {each.output for each in first_runs + plain + ours}
    assert len(outputs) == 1, f"the outputs of {name} differ"
    times = ([each.seconds for each in runs] for runs in (plain, ours))
    ratio = Ratio(f"{name}, warm: python / keepwarm run", *times, AT_LEAST.get(name, 0.95))
    report(ratio)
    peaks = (max(each.peak_megabytes for each in runs) for runs in (plain, ours))
    details = "    peaks {} MB / {} MB".format(*peaks)
    if len(first_runs) == 2:
        details += f", first runs {first_runs[0].seconds:.1f} s / {first_runs[1].seconds:.1f} s"
    print(details, flush=True)
    return statistics.median(ratio.ratios())


def compare_workloads(folder, names, most_rounds):
    for library, workloads, target in (("Numba", NUMBA, 3), ("JAX", JAX, 1.25)):
        chosen = [name for name in names or workloads if name in workloads]
        ratios = [compare(folder / name, workloads[name], most_rounds) for name in chosen]
        if len(ratios) > 1:
            mean = statistics.geometric_mean(ratios)
            verdict = "met" if mean >= target else "MISSED"
            label = f"Geometric mean of {len(ratios)} on {library}"
            print(f"{label}: {mean:.2f}x  at least {target}: {verdict}")


def compare_test_suite(folder, modules):
    pytest = ("-m", "pytest", "-q", "-rA", "-p", "no:cacheprovider", "--pyargs", *modules)
    runs = [how(folder, *pytest) for how in (run_plain, run_ours, run_ours)]
    plain, cold, warm = (re.findall(r"(?m)^(?:PASSED|SKIPPED|XFAIL) .*", r.output) for r in runs)
    assert plain and plain == cold == warm, f"the tests of {folder.name} end differently"
    times = "{:.1f} s under python, {:.1f} s cold, {:.1f} s warm".format(*(r.seconds for r in runs))
    print(f"{folder.name}: {len(plain)} tests end alike. {times}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", help="the packages to run. The default is all.")
    parser.add_argument("--rounds", type=int, default=3, help="the most warm runs of each")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--keep", type=Path, metavar="FOLDER", help="keep and reuse the caches here")
    how.add_argument(
        "--test-suites",
        action="store_true",
        help="instead run some of the packages' own tests: under python, cold and warm",
    )
    options = parser.parse_args()
    known = TEST_SUITES if options.test_suites else NUMBA | JAX
    if not known.keys() >= set(options.names):
        parser.error(f"the packages are {', '.join(known)}")
    scratch = (
        contextlib.nullcontext(options.keep) if options.keep else tempfile.TemporaryDirectory()
    )
    with scratch as name:
        folder = Path(name).resolve()
        if options.test_suites:
            for package in options.names or TEST_SUITES:
                compare_test_suite(folder / package, TEST_SUITES[package])
        else:
            compare_workloads(folder, options.names, options.rounds)


if __name__ == "__main__":
    main()
