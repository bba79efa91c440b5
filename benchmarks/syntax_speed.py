"""How long decompiling a function takes, check included, beside compiling its source.

python benchmarks/syntax_speed.py [--modules NAME_OR_PATH ...]
"""

import argparse
import ast
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

from syntax_roundtrip import MODULES, Case, load_cases, path_of

from keepwarm.syntax import DecompileError, decompile


def best_time(action: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return min(times)


def source_of(case: Case) -> str:
    """The function alone and without its comments, in a wrapper if it declares a `nonlocal`."""
    text = ast.unparse(case.node)
    if not any(isinstance(node, ast.Nonlocal) for node in ast.walk(case.node)):
        return text
    wrapper = ast.parse(f"def outer({', '.join(case.code.co_freevars)}): pass")
    wrapper.body[0].body = [case.node]
    return ast.unparse(wrapper)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", nargs="+", default=MODULES)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    pairs = []
    for case in (case for name in args.modules for case in load_cases(path_of(name))):
        compiling = best_time(partial(compile, source_of(case), "<text>", "exec"), args.repeats)
        try:
            pairs.append((best_time(partial(decompile, case.code), args.repeats), compiling))
        except DecompileError as error:
            print(error)
    ratios = sorted(ours / theirs for ours, theirs in pairs)
    ours, theirs = (statistics.median(times) * 1e6 for times in zip(*pairs, strict=True))
    print(f"Python {sys.version.split()[0]}, {len(pairs)} functions, CPU time")
    print(f"median compile    {theirs:6.0f} us")
    print(f"median decompile  {ours:6.0f} us")
    print(f"median ratio      {statistics.median(ratios):6.1f}x  (target: at most 10x)")
    print(f"95th percentile   {ratios[len(ratios) * 95 // 100]:6.1f}x")


if __name__ == "__main__":
    main()
