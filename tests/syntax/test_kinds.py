"""Families of code whose bytecode depends on a count, on the layout, or on what encloses it."""

import itertools
import random
import textwrap

from keepwarm.syntax import DecompileError, decompile


def refused(texts):
    """The decompiler checks each tree against the bytecode, so only a refusal can be wrong."""
    found = []
    for text in texts:
        scope = {}
        exec(compile(text, "<kinds>", "exec"), scope)
        try:
            decompile(scope["f"])
        except DecompileError:
            found.append(text)
    return found


def calls():
    for holder, plain, named, extra in itertools.product(
        ["types", "a"], [0, 1, 14, 31], [0, 8, 15, 16, 17, 28, 29, 40], ["", "*a", "**a"]
    ):
        arguments = ["a"] * plain + [f"k{k}={k % 2 or 'a'}" for k in range(named)] + [extra]
        yield f"import types\ndef f(a): return {holder}.g({', '.join(arguments)})"


def conditions(count):
    rng = random.Random(0)

    def part(depth):
        if not depth or rng.random() < 0.25:
            return rng.choice(["a", "b", "c", "a.x", "g(b)", "not c", "a < b"])
        gap = rng.choice([" ", "\n"])
        operands = (part(depth - 1) for _ in range(rng.choice([2, 2, 3])))
        return f"({gap}{(gap + rng.choice(['and ', 'or '])).join(operands)}{gap})"

    for _ in range(count):
        yield f"def f(a, b, c): {rng.choice(['return {}', 'x = {}', 'g({})']).format(part(3))}"


def retries():
    loops = ["while True:", "while a:", "for _ in a:"]
    attempts = [
        "try:\n g()\nexcept E:\n pass\nelse:\n break",
        "try:\n g()\nexcept E:\n continue\nelse:\n break",
        "try:\n g()\n break\nexcept E:\n pass",
        "try:\n g()\nexcept E:\n continue\nbreak",
        "try:\n g()\nexcept E as e:\n h(e)\nelse:\n break",
        "try:\n g()\nexcept E:\n break",
        "try:\n g()\nexcept E:\n if b: raise\nelse:\n h()\n break",
        "try:\n g()\nexcept E:\n pass\nelse:\n break\nfinally:\n h()",
        "with b:\n if g(): break",
        "if g(): break",
    ]
    places = [
        "try:\n a()\nfinally:\n{}",
        "try:\n return a()\nfinally:\n{}",
        "try:\n a()\nexcept E:\n b()\nfinally:\n{}\nc()",
        "try:\n a()\nfinally:\n b()\n{}\n c()",
        "try:\n a()\nexcept E:\n{}",
        "with a:\n{}",
    ]
    for loop, attempt, place in itertools.product(loops, attempts, places):
        inner = textwrap.indent(f"{loop}\n{textwrap.indent(attempt, ' ')}", " ")
        body = textwrap.indent(place.format(inner), " ")
        lines = ("   " * (len(line) - len(line.lstrip())) + line for line in body.splitlines())
        yield "def f(a, b, c):\n" + "\n".join(lines)


def test_calls_with_any_number_of_arguments():
    assert refused(calls()) == []


def test_and_and_or_in_any_layout():
    assert refused(conditions(300)) == []


def test_retry_loops_in_any_clause():
    assert refused(retries()) == []
