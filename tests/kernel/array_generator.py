"""Random programs on whole arrays, as text: f(a, b, v, k, i), with square matrices a and b."""

import random
import warnings

import numpy as np

from tests.kernel.oracle import defined

DTYPES = ["?", "u1", "i2", "i8", "f4", "f8", "f8", "c16"]
LAYOUTS = {
    "C": lambda big, n: big[:n, :n].copy(),
    "F": lambda big, n: big[:n, :n].copy().T,
    "strided": lambda big, n: big[: 2 * n : 2, ::-1][:, :n],
}


class ArrayGenerator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtypes = [self.pick(*DTYPES) for _ in range(3)]
        self.layouts = [self.pick(*LAYOUTS) for _ in range(2)]
        self.is_aliased = self.random.random() < 0.4
        self.names = {1: ["v"], 2: ["a", "b"]}

    def pick(self, *choices):
        return self.random.choice(choices)

    def arguments(self, n, seed=0):
        """Small whole numbers, whose sums are exact in any order."""
        rng = np.random.default_rng(seed)
        bigs = [rng.integers(-3, 4, (2 * n + 1, 2 * n + 1)).astype(kind) for kind in self.dtypes]
        bigs = [big + 1j * big.T if big.dtype.kind == "c" else big for big in bigs]
        a, b = (LAYOUTS[name](big, n) for name, big in zip(self.layouts, bigs, strict=False))
        v = bigs[2][0, :n]
        if self.is_aliased:
            b, v = a[::-1].T, a.diagonal() if not n else a[:, seed % n]
        return a, b, v, rng.integers(-n, max(n, 1), n), int(rng.integers(-1, 2))

    def vector(self, depth):
        if depth <= 0:
            return self.pick(*self.names[1], "v[::-1]", "a[i]", "b[:, -1]", "k")
        x, y, m = self.vector(depth - 1), self.vector(depth - 2), self.matrix(depth - 1)
        axis = self.pick(0, 1, -1, "i")
        return self.pick(
            f"({x} {self.pick('+', '-', '*', '>', '==')} {self.pick(y, 2, 'i', self.number(0))})",
            f"{m}.{self.pick('sum', 'max', 'min', 'any', 'all', 'argmax', 'argmin')}({axis})",
            f"({m} @ {x})",
            f"np.dot({x}, {m})",
            f"{x}[k]",
            f"{m}[k, {self.pick('k', 'i', 'k[::-1]')}]",
            f"np.{self.pick('cumsum', 'sort', 'flip', 'abs')}({x})",
            f"np.roll({x}, i)",
            f"np.concatenate(({x}[1:], {y}[:1]))",
            f"np.diagonal({m})",
            f"{m}.reshape(-1)[: len(k)]",
        )

    def matrix(self, depth):
        if depth <= 0:
            return self.pick(*self.names[2], "a.T", "b[::-1]")
        m, other, x = self.matrix(depth - 1), self.matrix(depth - 2), self.vector(depth - 1)
        return self.pick(
            f"({m} {self.pick('+', '-', '*', '<')} {self.pick(other, x, f'{x}[:, None]', 3)})",
            f"({m} @ {other})",
            f"np.{self.pick('outer', 'add.outer')}({x}, {self.vector(0)})",
            f"np.where({m} != 0, {other}, {x})",
            f"{m}[{self.pick('k', ':, k', 'k[:, None], k', '..., ::-1')}]",
            f"({m} - {other}.sum({self.pick(0, 1, (0, 1))}, keepdims=True))",
            f"np.{self.pick('triu', 'tril')}({m}, i)",
            f"np.cumsum({m}, axis={self.pick(0, 1)})",
            f"({m}[:, None] * {other}[..., None]).sum({self.pick(0, 1, 2)})",
            f"{m}.T.reshape(a.shape)",
        )

    def number(self, depth):
        whole = self.pick(self.vector, self.matrix)(depth)
        return self.pick(f"{whole}.sum()", f"np.max({whole})", f"np.count_nonzero({whole})")

    def result(self):
        m, x = self.matrix(2), self.vector(2)
        return self.pick(
            m,
            x,
            self.number(2),
            f"{m}[{self.matrix(1)} != 0]",
            f"{m}[{self.vector(1)} != 0, 1:]",
            f"np.{self.pick('mean', 'var')}({self.matrix(1)}, axis={self.pick(0, 1, None)})",
            f"np.{self.pick('hstack', 'vstack', 'stack')}(({m}, {self.matrix(0)}))",
            f"np.{self.pick('diff', 'ravel', 'nonzero')}({m})",
        )

    def statement(self):
        matrix, operator = self.pick("a", "b", "a.T"), self.pick("=", "=", "+=")
        return self.pick(
            f"{matrix}[...] {operator} {self.matrix(2)}",
            f"{matrix}[1:] {operator} {self.matrix(1)}[:-1]",
            f"{matrix}[:, i] {operator} {self.vector(2)}",
            f"{matrix}[{self.matrix(1)} != 0] {operator} 1",
            f"{matrix}[b != 0] {operator} {self.matrix(1)}[b != 0]",
            f"{matrix}[{self.pick('k', ':, k', 'k, k', 'v != 0')}] {operator} {self.vector(1)}",
            f"np.add({self.matrix(1)}, {self.vector(1)}, out={matrix})",
            f"t{len(self.names[1])} = {self.vector(2)}",
            f"m{len(self.names[2])} = {self.matrix(2)}",
        )

    def function(self):
        """Of statements that NumPy takes for these dtypes."""
        lines = ["def f(a, b, v, k, i):"]
        while len(lines) < 6:
            line = (
                self.statement() if len(lines) < 5 else f"return {self.result()}, {self.result()}"
            )
            if "c16" in self.dtypes and {"<", ">"} & set(line):  # Kernels refuse those.
                continue
            try:
                with warnings.catch_warnings(action="error"):
                    defined("\n    ".join([*lines, line]))(*self.arguments(4))
            except (TypeError, ValueError, OverflowError, IndexError, Warning):
                continue
            lines.append(line)
            if line[0] in "tm" and line[1].isdigit():
                self.names["tm".index(line[0]) + 1].append(line.partition(" ")[0])
        return "\n    ".join(lines)
