"""Fingerprinting many small functions that call each other, beside compiling their source."""

import time

from timing import Ratio, report

import keepwarm

ROUNDS = 15


def source_of(count):
    return "\n".join(
        f"def f{i}(x):\n    return f{(i + 1) % count}(x - 1) + {i} if x > 0 else f{i // 2}(x + 2)"
        for i in range(count)
    )


def timed(function, *args):
    started = time.perf_counter()
    result = function(*args)
    return time.perf_counter() - started, result


def compile_and_fingerprint(count):
    compiling, code = timed(compile, source_of(count), "generated", "exec")
    namespace = {"__name__": "generated"}
    exec(code, namespace)
    return compiling, timed(keepwarm.fingerprint, namespace["f0"])[0]


def main():
    rounds = [
        (*compile_and_fingerprint(1000), compile_and_fingerprint(10_000)[1]) for _ in range(ROUNDS)
    ]
    compiling, thousand, ten_thousand = zip(*rounds, strict=True)
    report(
        Ratio("1,000 functions / compiling them", thousand, compiling, at_most=3),
        Ratio("10,000 functions / 1,000", ten_thousand, thousand, at_most=12),
    )


if __name__ == "__main__":
    main()
