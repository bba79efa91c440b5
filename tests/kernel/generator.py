"""Random kernels, as text: f(n, t, *ARRAYS, whole, real). They write to the last two."""

import random

import numpy as np

ARRAYS = {"a": "i8", "b": "i4", "c": "u1", "d": "i2", "e": "u4", "x": "f8", "y": "f4", "h": "f2"}
SLOTS = 24


def arguments(seed):
    rng = np.random.default_rng(seed)
    arrays = [
        (rng.normal(size=9) * 40).astype("i8" if k[0] in "iu" else k) for k in ARRAYS.values()
    ]
    arrays = [array.astype(kind) for array, kind in zip(arrays, ARRAYS.values(), strict=True)]
    scalars = int(rng.integers(0, 11)), float(rng.normal())
    return *scalars, *arrays, np.zeros(SLOTS, "i8"), np.zeros(SLOTS)


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = []

    def pick(self, *choices):
        return self.random.choice(choices)

    def index(self):
        name = self.pick(*self.counters, "p")
        near = [name, f"{name} - 1", f"8 - {name}", f"-{name}"] * (name != "p")
        return self.pick(*near, f"({name} + 3) % 9", "-2", "4")

    def small(self, depth):
        """One of Python's ints."""
        if depth <= 0:
            return self.pick("n", "p", "3", "-7", *self.counters)
        left, right = self.small(depth - 1), self.small(depth - 2)
        return self.pick(
            f"({left} {self.pick('+', '-', '*', '&', '|', '^')} {right})",
            f"({left} {self.pick('//', '%')} ({right} | 1))",
            f"({left} {self.pick('<<', '>>', '**')} ({right} % 3))",
            f"{self.pick('min', 'max')}({left}, {right})",
            f"({left} if {self.truth(depth - 1)} else {right})",
            f"int({self.pick(*'bcd')}[{self.index()}])",
            f"{self.pick('abs', '-', '~')}({left})",
        )

    def whole(self, depth):
        """One of NumPy's integers."""
        if depth <= 0:
            return f"{self.pick(*'abcde')}[{self.index()}]"
        left = self.whole(depth - 1)
        right = self.pick(self.whole(depth - 1), f"({self.small(depth - 1)} % 100)")
        return self.pick(
            f"({left} {self.pick('+', '-', '*', '//', '%', '&', '|', '^', '<<', '>>')} {right})",
            f"({right} {self.pick('+', '-', '*', '//', '%')} {left})",
            f"np.{self.pick('int8', 'uint16', 'int32', 'int64')}({left})",
            f"np.{self.pick('minimum', 'maximum')}({left}, {right})",
            f"{self.pick('abs', '-', '~', 'np.sign')}({left})",
            f"({left} ** {self.pick(2, 3)})",
        )

    def real(self, depth):
        """One of NumPy's floats."""
        if depth <= 0:
            return f"{self.pick(*'xyh')}[{self.index()}]"
        left = self.real(depth - 1)
        right = self.pick(self.real, self.whole, self.small, lambda _: "t", lambda _: "0.1")(
            depth - 1
        )
        operator = self.pick("+", "-", "*", "/", "//", "%")
        return self.pick(
            f"({left} {operator} {right})",
            f"({right} {operator} {left})",
            f"({self.whole(depth - 1)} / {right})",
            f"{self.pick('abs', '-', 'np.sqrt', 'np.floor', 'np.float32', 'np.float16')}({left})",
        )

    def joined(self, depth):
        """A number whose type depends on the path."""
        if depth <= 0:
            return self.pick("u", "v")
        left = self.joined(depth - 1)
        right = self.pick(self.joined, self.small, self.whole, self.real, self.literal)(0)
        return self.pick(
            f"({left} {self.pick('+', '-', '/', '//', '%')} {right})",
            f"({right} {self.pick('+', '-', '/')} {left})",
            f"{self.pick('min', 'max')}({left}, {right})",
            f"({right} if {self.truth(0)} else {left})",
            f"({left} {self.pick('and', 'or')} {right})",
            f"{self.pick('abs', '-', 'float', 'np.float32')}({left})",
        )

    def literal(self, depth):
        return self.pick("0", "-1", "300", "0.0", "0.1", "math.inf", "t", "2**53 + 1")

    def truth(self, depth):
        kinds = self.small, self.whole, self.real, self.joined
        sides = (self.pick(*kinds)(depth - 1) for _ in range(2))
        test = f" {self.pick('<', '<=', '>', '>=', '==', '!=')} ".join(sides)
        if depth > 0 and self.random.random() < 0.4:
            return f"({test} {self.pick('and', 'or', 'and not')} {self.truth(depth - 1)})"
        return f"({test})"

    def block(self, depth, count):
        return [f"    {line}" for _ in range(count) for line in self.statement(depth)]

    def statement(self, depth):
        slot = self.random.randrange(SLOTS)
        kind = self.pick(*range(-3, 8 if depth else 5))
        if kind == -3:
            return [f"{self.pick('whole', 'real')}[{slot}] = {self.joined(1)}"]
        if kind == -2:
            return [f"{self.joined(0)} = {self.joined(1)}"]
        if kind == -1:
            value = self.pick(self.literal, self.whole, self.real)(0)
            return [f"if {self.truth(0)}:", f"    {self.joined(0)} {self.pick('=', '+=')} {value}"]
        if kind == 0:
            return [f"p = {self.small(2)} % 101 - 50"]
        if kind == 1:
            return [f"whole[{slot}] ^= {self.pick(self.whole, self.small)(3)}"]
        if kind == 2:
            return [f"real[{slot}] = {self.real(3)}"]
        if kind == 3:
            return [f"{self.pick(*'xy')}[{self.index()}] = {self.real(1)}"]
        if kind == 4:
            jump = self.pick("break", "continue") if self.counters else "p += 1"
            return [f"if {self.truth(1)}:", f"    {jump}"]
        if kind == 5:
            return [f"if {self.truth(2)}:", *self.block(depth - 1, 2), "else:", *self.block(0, 1)]
        counter = f"i{len(self.counters)}"
        source = self.pick("range(n)", "range(1, n - 1)", "range(8, 0, -3)", "(2, 5)")
        opening = [f"for {counter} in {source}:"]
        if kind == 7:
            opening = [f"{counter} = 0", f"while {counter} < 4:", f"    {counter} += 1"]
        self.counters.append(counter)
        body = self.block(depth - 1, 3)
        self.counters.pop()
        return [*opening, *body, *self.pick([], ["else:", *self.block(0, 1)])]

    def function(self):
        header = f"def f(n, t, {', '.join(ARRAYS)}, whole, real):"
        start = f"    p, u, v = 1, {self.literal(0)}, {self.literal(0)}"
        return "\n".join([header, start, *self.block(2, 8), "    return p, u, v"])
