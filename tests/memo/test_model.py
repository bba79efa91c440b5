"""Seeded programs, edited and run again, must print what they print with the cache off."""

import os
import random
import warnings
from typing import NamedTuple

import pytest

import keepwarm
from tests.memo.fragments import FRAGMENTS

SEEDS = int(os.environ.get("MODEL_SEEDS", 60))


class Program(NamedTuple):
    fragments: list
    numbers: list
    functions: list
    """For each, the indexes of the fragments that it uses, and of the functions that it calls."""
    script: list

    def fill(self, text, index):
        return text.replace("_N", f"_{index}").replace("K", str(self.numbers[index]))

    def source(self):
        lines = [self.fill(each.setup, index) for index, each in enumerate(self.fragments)]
        for number, (used, called) in enumerate(self.functions):
            values = [self.fill(self.fragments[index].use, index) for index in used]
            values += [f"f{other}(x + 1)" for other in called]
            lines.append(f"@memoize\ndef f{number}(x):\n return [{', '.join(values)}]")
        state = [self.fill(each.state, index) for index, each in enumerate(self.fragments)]
        return "\n".join([*lines, "OUT = []", *self.script, f"OUT.append([{', '.join(state)}])"])


def new_script(rng, program):
    script = []
    for _ in range(rng.randint(3, 8)):
        index = rng.randrange(len(program.fragments))
        if (pokes := program.fragments[index].pokes) and rng.random() < 0.4:
            script.append(program.fill(rng.choice(pokes), index))
        function = rng.randrange(len(program.functions))
        script.append(f"OUT.append(repr(f{function}({rng.randrange(3)})))")
    return program._replace(script=script)


def new_program(rng):
    pool = FRAGMENTS if rng.random() < 0.5 else [each for each in FRAGMENTS if each.is_stored]
    fragments = rng.sample(pool, 4)
    functions = [
        (rng.sample(range(4), rng.randint(1, 3)), rng.sample(range(n), rng.randint(0, min(n, 1))))
        for n in range(3)
    ]
    numbers = [rng.randint(1, 3) for _ in fragments]
    return new_script(rng, Program(fragments, numbers, functions, []))


def edited(rng, program):
    if rng.random() < 0.5:
        return new_script(rng, program)
    numbers = list(program.numbers)
    numbers[rng.randrange(len(numbers))] += 1
    return program._replace(numbers=numbers)


def run(space, program, mode):
    """What it printed, how often it missed, and the warnings that it gave."""
    before = keepwarm.stats().misses
    keepwarm._events._warned.clear()
    with keepwarm.configure(mode=mode), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        printed = repr(space.load(program.source()).OUT)
    refusals = [str(each.message) for each in caught if each.category is keepwarm.KeepwarmWarning]
    return printed, keepwarm.stats().misses - before, refusals


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_program_gives_what_it_gives_with_the_cache_off(space, seed):
    rng = random.Random(seed)
    program = new_program(rng)
    is_ordinary = all(each.is_stored for each in program.fragments)
    for _ in range(4):
        expected = run(space, program, "off")[0]
        runs = [run(space, program, "on") for _ in range(2)]
        assert [printed for printed, _, _ in runs] == [expected] * 2, program.source()
        if is_ordinary:
            assert not runs[0][2], program.source()
            # A poke sees lazy state full after a miss and empty after a hit, which are two keys.
            misses = runs[1][1]
            if any(not line.startswith("OUT") for line in program.script):
                misses = [misses and run(space, program, "on")[1] for _ in program.script][-1]
            assert not misses, f"a needless miss in\n{program.source()}"
        program = edited(rng, program)
