"""The cost of a call to a function that is already loaded, beside `jax.jit`."""

import tempfile
import time

import jax
import jax.numpy as jnp
from timing import Ratio, report

import keepwarm
from keepwarm.jax import jit

ROUNDS = 41


def step(tree):
    return jax.tree.map(lambda leaf: leaf + 1, tree)


def seconds_per_call(function, tree, calls):
    started = time.perf_counter()
    for _ in range(calls):
        result = function(tree)
    jax.block_until_ready(result)
    return (time.perf_counter() - started) / calls


def measure(leaves, calls):
    tree = {f"leaf{number}": jnp.full(4, float(number)) for number in range(leaves)}
    jit(step)(tree)
    jax.clear_caches()
    hits = keepwarm.stats().hits
    ours, theirs = jit(step), jax.jit(step)
    ours(tree), theirs(tree)
    assert keepwarm.stats().hits == hits + 1
    rounds = [[seconds_per_call(f, tree, calls) for f in (ours, theirs)] for _ in range(ROUNDS)]
    above, below = zip(*rounds, strict=True)
    report(Ratio(f"a call with {leaves} leaves: keepwarm / jax.jit", above, below, at_most=1.15))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, keepwarm.configure(dir=folder):
        measure(2, calls=5000)
        measure(300, calls=100)
