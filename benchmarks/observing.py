"""What observing costs a miss, and what one new file among many costs a pipeline.

Usage: python benchmarks/observing.py [IMAGES]
"""

import os
import sys
import tempfile
import time

import numpy as np
from timing import Ratio, report

import keepwarm
from keepwarm._observe import files

FILES, ROUNDS = 10_000, 9


def read_all(turn):
    total = 0
    for number in range(FILES):
        with open(f"small/{number}.txt") as file:
            total += len(file.read())
    return total


def iterate(turn):
    x = np.linspace(0, 1, 1000)
    for _ in range(30_000):
        x = np.sqrt(x * x + 0.1) * 0.5
    return x.sum()


def brightness(number):
    with open(f"images/{number}.raw", "rb") as file:
        return max(file.read())


def seconds(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def hash_all():
    for number in range(FILES):
        files.content_of(f"small/{number}.txt")


def write(folder, names):
    os.makedirs(folder, exist_ok=True)
    for name in names:
        with open(f"{folder}/{name}", "w") as file:
            file.write(name * 100)


def many_files():
    write("small", (f"{number}.txt" for number in range(FILES)))
    time.sleep(0.1)  # A file that was just written is hashed twice.
    cached, inside = keepwarm.memoize(read_all), []
    body = keepwarm.memoize(lambda turn: seconds(read_all, turn))
    cached(-1)
    plain, missed, hashing = [], [], []
    for turn in range(ROUNDS):
        plain.append(seconds(read_all, turn))
        inside.append(body(turn))
        files._digests.clear()
        missed.append(seconds(cached, turn))
        files._digests.clear()
        hashing.append(seconds(hash_all))
    beyond = [miss - hashed for miss, hashed in zip(missed, hashing, strict=True)]
    report(
        Ratio("10,000 files: miss less hashing / uncached", beyond, plain, at_most=1.1),
        Ratio("10,000 files: the observed body / uncached", inside, plain),
        Ratio("10,000 files: whole miss / uncached", missed, plain),
    )


def numpy_loop():
    cached = keepwarm.memoize(iterate)
    cached(-1)
    rounds = [(seconds(cached, turn), seconds(iterate, turn)) for turn in range(ROUNDS)]
    report(Ratio("NumPy loop: miss / uncached", *zip(*rounds, strict=True), at_most=1.1))


def one_new_image(count):
    write("images", (f"{number}.raw" for number in range(count)))
    cached = keepwarm.memoize(brightness)
    first = seconds(lambda: [cached(number) for number in range(count)])
    write("images", [f"{count}.raw"])
    before = keepwarm.stats().misses
    second = seconds(lambda: [cached(number) for number in range(count + 1)])
    misses = keepwarm.stats().misses - before
    print(f"One new image among {count:,}: {misses} miss ({first:.1f} s cold, {second:.1f} s warm)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        keepwarm.configure(dir=os.path.join(scratch, "store"))
        many_files()
        numpy_loop()
        one_new_image(int(sys.argv[1]) if sys.argv[1:] else 50_000)
