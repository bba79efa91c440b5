"""Hits and misses of `memoize`, each beside the fastest of four peers in the same rounds."""

import os
import statistics
import tempfile
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import cachier
import checkpointer
import diskcache
import joblib
import numpy as np
import pandas as pd
from timing import Ratio, report, run_python

import keepwarm

ROUNDS = 7
ELEMENTS = 12_500_000  # 100 MB of float64.
SCRIPT = """
{setup}

@cache
def compute(x):
    return x + 1

print(compute(1))
"""
TABLES = {}
SETUPS = {
    "keepwarm": "from keepwarm import memoize as cache",
    "joblib": "import joblib\ncache = joblib.Memory('joblib-store', verbose=0).cache",
}


def decorators_in(folder):
    return {
        "keepwarm": keepwarm.memoize,
        "joblib": joblib.Memory(folder / "joblib", verbose=0).cache,
        "diskcache": diskcache.Cache(folder / "diskcache", size_limit=2**33).memoize(),
        "cachier": cachier.cachier(cache_dir=folder / "cachier", separate_files=True),
        "checkpointer": checkpointer.checkpoint(directory=folder / "checkpointer", verbosity=0),
    }


@dataclass
class Row:
    number: int
    weight: float
    name: str


def add(a, b):
    return a + b


def length_of(value):
    return len(value)


def middle_name(frame):
    return frame["name"].iloc[len(frame) // 2]


def numbers(count):
    return np.arange(count, dtype=float)


def step(x):
    return x + 1


def many_small_calls(count):
    total = 0
    for _ in range(count):
        total = step(total)
    return total


def seconds_of(function, *args, repeats=1):
    started = time.perf_counter()
    for _ in range(repeats):
        function(*args)
    return (time.perf_counter() - started) / repeats


def that_notice_an_edit(decorators, frame):
    """A peer that looks at only part of a frame is quick, but is no cache to compare with."""
    edited = frame.copy()
    edited.loc[len(frame) // 2, "name"] = "edited"
    sound = {}
    for name, decorate in decorators.items():
        cached = decorate(middle_name)
        if cached(frame) != cached(edited):
            sound[name] = decorate
        else:
            print(f"1M-row frame: {name} is left out, as it returned the old result after an edit")
    return sound


def hits(label, decorators, function, *args, at_least, repeats=1):
    cached = {name: decorate(function) for name, decorate in decorators.items()}
    for name, each in list(cached.items()):
        try:
            each(*args)
            each(*args)
        except Exception as refusal:
            if name == "keepwarm":
                raise
            print(f"{label}: {name} is left out, as it raised {type(refusal).__name__}")
            del cached[name]
    times = {name: [] for name in cached}
    misses = keepwarm.stats().misses
    for _ in range(ROUNDS):
        for name, each in cached.items():
            times[name].append(seconds_of(each, *args, repeats=repeats))
    assert keepwarm.stats().misses == misses
    ours = times.pop("keepwarm")
    best = min(times, key=lambda name: statistics.median(times[name]))
    return Ratio(f"{label}: {best} / keepwarm", times[best], ours, at_least=at_least)


def memory_of_a_hit(array):
    cached = keepwarm.memoize(length_of)
    tracemalloc.start()
    cached(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"100 MB array argument: a hit allocates at most {peak / 1e6:.2f} MB"


def miss():
    count = int(10**6 / min(seconds_of(many_small_calls, 10**6) for _ in range(5)))
    cached = keepwarm.memoize(many_small_calls)
    rounds = [
        (seconds_of(cached, count + i), seconds_of(many_small_calls, count + i))
        for i in range(ROUNDS)
    ]
    return Ratio(
        "Miss of a one-second function / no cache", *zip(*rounds, strict=True), at_most=1.1
    )


def table_of(number):
    if number not in TABLES:
        TABLES[number] = np.full(1000, number)
    return TABLES[number]


def growing_cache():
    """Each miss adds an array to a helper's private dict."""
    cached = keepwarm.memoize(lambda number: int(table_of(number)[0]))
    times = [seconds_of(cached, number) for number in range(3000)]
    assert keepwarm.explain(cached, 2999)
    late, early = times[-100:], times[20:120]
    return Ratio("A miss with 3,000 in a private cache / with 100", late, early, at_most=1.5)


def embed(texts):
    return np.random.default_rng(len(texts)).random((len(texts), 384), dtype=np.float32)


def batch_overhead():
    cached = keepwarm.memoize(embed, batch="texts")
    texts = [f"The text of document number {number}" for number in range(100_000)]
    cached(texts)
    times = []
    for turn in range(ROUNDS):
        texts[turn::100] = [f"{text}, revised" for text in texts[turn::100]]
        times.append(seconds_of(cached, texts) - seconds_of(embed, texts[turn::100]))
    return f"100,000 embeddings, 1% new: {statistics.median(times):.2f} s of overhead (at most 2)"


def warm_script(folder):
    for name, setup in SETUPS.items():
        (folder / f"with_{name}.py").write_text(SCRIPT.format(setup=setup))
    rounds = [
        [run_python(f"with_{name}.py", cwd=folder)[0] for name in SETUPS] for _ in range(ROUNDS + 1)
    ]
    return Ratio("Warm script: keepwarm / joblib", *zip(*rounds[1:], strict=True), at_most=0.5)


def main(folder):
    os.environ["KEEPWARM_DIR"] = str(folder / "keepwarm")
    rng = np.random.default_rng(0)
    array = rng.random(ELEMENTS)
    names = [f"name {number}" for number in rng.integers(10**6, size=10**6)]
    frame = pd.DataFrame({"id": np.arange(10**6), "value": rng.random(10**6), "name": names})
    decorators = decorators_in(folder)
    report(hits("Repeated small call", decorators, add, 1, 2, at_least=10, repeats=500))
    report(hits("100 MB array argument", decorators, length_of, array, at_least=4))
    print(memory_of_a_hit(array))
    report(hits("100 MB array result", decorators, numbers, ELEMENTS, at_least=2))
    as_objects = frame.astype({"name": object})
    for label, each in {"1M-row frame": frame, "The same, object strings": as_objects}.items():
        report(hits(label, that_notice_an_edit(decorators, each), length_of, each, at_least=3))
    rows = [Row(i, i / 7, names[i]) for i in range(100_000)]
    two = {name: decorators[name] for name in ("keepwarm", "joblib")}
    report(hits("100,000 dataclasses", two, length_of, rows, at_least=2))
    report(growing_cache())
    print(batch_overhead())
    report(miss(), warm_script(folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
