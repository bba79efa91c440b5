"""What a small result costs beside joblib, and what a large store costs beside a small one.

Usage: store_size.py [--entries 100000]
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from timing import Ratio, report, run_python

from keepwarm._store import Address, LocalStore, catalog, slots
from keepwarm._store.record import padded

FEW, CALLS, ROUNDS, RM_SECONDS = 100, 1000, 5, 20
PROGRAM = """
import sys, time

def square(x):
    return x * x

library, folder, first, count = *sys.argv[1:3], *map(int, sys.argv[3:])
if library == "joblib":
    import joblib
    cached = joblib.Memory(folder, verbose=0).cache(square)
else:
    import keepwarm
    keepwarm.configure(dir=folder)
    cached = keepwarm.memoize(square)
assert cached(first) == first * first  # It imports what the others need.
started = time.perf_counter()
for x in range(first + 1, first + count):
    assert cached(x) == x * x
print((time.perf_counter() - started) / max(1, count - 1))
print(keepwarm.stats().hits if library == "keepwarm" else 0)
"""


def call(folder, first, count, library="keepwarm", hits=0):
    """The seconds of the process, and of each call after its first."""
    whole, printed = run_python("main.py", library, folder, first, count, cwd=folder.parent)
    each, found = printed.split()
    assert int(found) == hits
    return whole, float(each)


def command(folder, *words):
    """Its seconds on the clock, and on the processor."""
    before = sum(os.times()[2:4])
    seconds, _ = run_python("-m", "keepwarm", "--dir", folder, *words, cwd=folder.parent)
    return seconds, sum(os.times()[2:4]) - before


def verdict(label, figure, unit, at_most=None):
    target = f"  at most {at_most:,}: {'met' if figure <= at_most else 'MISSED'}" if at_most else ""
    print(f"{label:<52}{figure:10,.2f} {unit}{target}", flush=True)


def room_taken(label, folder, entries, has_target=True):
    inodes = size = 0
    for top, folders, files in os.walk(folder):
        inodes += len(folders) + len(files)
        size += sum(os.lstat(f"{top}/{name}").st_blocks * 512 for name in folders + files)
    verdict(f"{label}: inodes", inodes / entries, "each", has_target and 1.2)
    verdict(f"{label}: disk", size / entries, "bytes each", has_target and 5000)


def small_results(scratch):
    misses = {"joblib": [], "keepwarm": []}
    for turn in range(ROUNDS):
        for library, seconds in misses.items():
            seconds.append(call(scratch / f"{library}{turn}", 0, CALLS, library)[1])
    for library in misses:
        room_taken(
            f"{CALLS:,} results, {library}", scratch / f"{library}0", CALLS, library != "joblib"
        )
    report(Ratio("A small miss: joblib / keepwarm", *misses.values(), at_least=1.5))


def fill(folder, entries):
    """A few real calls, and copies of one under other keys, which are quicker to make."""
    call(folder, 0, FEW)
    store = LocalStore(str(folder))
    (model,) = next(catalog.keys(store, catalog.Choice())).entries
    data, group = b"".join(padded(store.read(model))), model.address.group
    for _ in range(entries - FEW):
        address = Address(group, os.urandom(32).hex())
        with open(slots.path_of(f"{store.root}/entries/{group}/{address.key}", 0), "xb", 0) as file:
            file.write(slots.head_of(model._replace(address=address)) + data)
        store.tag(address, os.urandom(16).hex())


def calls_at_size(large, small, entries):
    start, hit, miss = ({large: [], small: []} for _ in range(3))
    for turn in range(2 * ROUNDS + 1):
        for folder in large, small:
            start[folder].append(call(folder, 0, 1, hits=1)[0])
            hit[folder].append(call(folder, 0, FEW, hits=FEW)[1])
            miss[folder].append(call(folder, FEW + 20 * turn, 20)[1])
    for label, seconds in ("A warm process", start), ("A hit", hit), ("A miss", miss):
        report(Ratio(f"{label}: {entries:,} entries / {FEW}", *seconds.values(), at_most=1.2))


def reading_commands(folder, entries):
    for words in "stats", "list", "why square", "show square", "list --json":
        seconds, cpu = command(folder, *words.split())
        verdict(f"keepwarm {words} ({cpu:.2f} s of CPU)", seconds, "s", entries <= 100_000 and 2)


def seconds_of_rm(folder):
    """A disk that discards each freed block can take it an hour, so it may be cut short."""
    before, started = len(list(folder.rglob("*.entry"))), time.perf_counter()
    try:
        subprocess.run(["rm", "-r", folder], check=True, timeout=RM_SECONDS)
    except subprocess.TimeoutExpired:
        share = 1 - len(list(folder.rglob("*.entry"))) / before
        print(f"rm -r was stopped after {RM_SECONDS} s, at {share:.0%}. Its time is scaled up.")
        command(folder, "clear", "--yes")
        shutil.rmtree(folder)
        return RM_SECONDS / share
    return time.perf_counter() - started


def deleting_commands(folder):
    """Each deletes the whole of a store that has reached the disk."""

    def copy():
        subprocess.run(["cp", "-a", folder, other := folder.with_name("copy")], check=True)
        os.sync()
        return other

    removal = seconds_of_rm(copy())
    for words, store in ("clear --yes", copy()), ("trim --max-size 1kB", folder):
        seconds, _ = command(store, *words.split())
        assert not list(store.rglob("*.entry"))
        report(Ratio(f"keepwarm {words} / rm -r", [seconds], [removal], at_most=3))
        print(
            f"  which leaves {sum(path.is_file() for path in store.rglob('*'))} files", flush=True
        )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--entries", type=int, default=100_000)
count = max(FEW, parser.parse_args().entries)
os.environ["KEEPWARM_MAX_SIZE"] = str(max(10 << 30, count * 10_000))
with tempfile.TemporaryDirectory() as name:
    Path(name, "main.py").write_text(PROGRAM)
    small_results(Path(name))
    fill(large := Path(name, "large"), count)
    fill(small := Path(name, "small"), FEW)
    room_taken(f"{count:,} results, keepwarm", large, count)
    calls_at_size(large, small, count)
    reading_commands(large, count)
    deleting_commands(large)
