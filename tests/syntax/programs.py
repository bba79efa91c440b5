"""Random functions, written as a person might write them, and as nobody would."""

from dataclasses import dataclass
from random import Random

NAMES = "a", "b", "c", "n"
ARITHMETIC = "+", "-", "*", "//", "%", "&", "|", "^"
COMPARISONS = "<", "<=", "==", "!=", ">", ">="


@dataclass
class Writer:
    """Numeric code. Every loop ends, and every function takes four integers."""

    random: Random

    def one_of(self, *makers):
        return self.random.choice(makers)()

    def name(self):
        return self.random.choice(NAMES)

    def number(self, depth):
        if depth <= 0 or self.random.random() < 0.3:
            return self.one_of(self.name, self.name, lambda: str(self.random.randint(-3, 9)))

        def inner():
            return self.number(depth - 1)

        def arithmetic():
            return f"({self.name()} {self.random.choice(ARITHMETIC)} {inner()})"

        return self.one_of(
            arithmetic,
            arithmetic,
            lambda: f"({inner()} {self.random.choice(ARITHMETIC)} {inner()})",
            lambda: f"(-{inner()})",
            lambda: f"min({inner()}, {inner()})",
            lambda: f"({inner()} if {self.predicate(depth - 1)} else {inner()})",
            lambda: (
                f"({self.truth_value(depth - 1)} {self.random.choice(['and', 'or'])} {inner()})"
            ),
            lambda: f"({self.predicate(depth - 1)})",
        )

    def truth_value(self, depth):
        """A number that is not a constant, since the compiler erases a branch on one."""
        number = self.number(depth)
        return number if any(character.isalpha() for character in number) else self.name()

    def predicate(self, depth):
        def comparison():
            links = self.random.choice([1, 1, 1, 2, 3])
            return self.number(depth - 1) + "".join(
                f" {self.random.choice(COMPARISONS)} {self.number(depth - 1)}" for _ in range(links)
            )

        if depth <= 0 or self.random.random() < 0.25:
            return self.one_of(
                comparison,
                comparison,
                comparison,
                self.name,
                lambda: f"{self.name()} {self.random.choice(['in', 'not in'])} (1, 2, 5)",
                lambda: f"{self.name()} {self.random.choice(['is', 'is not'])} None",
            )

        def inner():
            return self.predicate(depth - 1)

        def joined():
            operator = self.random.choice([" and ", " or "])
            return "(" + operator.join(inner() for _ in range(self.random.randint(2, 3))) + ")"

        return self.one_of(
            joined,
            joined,
            joined,
            lambda: f"(not ({inner()}))",
            lambda: f"({inner()} if {inner()} else {inner()})",
        )

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.random.randint(1, 3)):
            compound = depth > 0 and self.random.random() < 0.5
            lines += self.compound(depth - 1, in_loop) if compound else [self.simple()]
        if self.random.random() < 0.25:
            lines = [*lines[: self.random.choice([0, len(lines), len(lines)])], self.exit(in_loop)]
        return [f"    {line}" for line in lines]

    def simple(self):
        first, second = self.random.sample(NAMES, 2)
        return self.one_of(
            lambda: f"{first} = {self.number(2)}",
            lambda: f"{first} = {self.number(1)}",
            lambda: f"{first} {self.random.choice(['+', '-', '^'])}= {self.number(2)}",
            lambda: f"{first}, {second} = {self.number(1)}, {self.number(1)}",
            lambda: self.random.choice([f"{first} = {second} = {self.number(1)}", "pass"]),
        )

    def exit(self, in_loop):
        returns = [f"return {self.number(2)}", f"return {self.name()}", "return"]
        return self.random.choice(returns + ["break", "continue"] * 2 * in_loop)

    def compound(self, depth, in_loop):
        def orelse(chance):
            return ["else:", *self.block(depth, in_loop)] if self.random.random() < chance else []

        def branch():
            lines = [f"if {self.predicate(2)}:", *self.block(depth, in_loop)]
            while self.random.random() < 0.2:
                lines += [f"elif {self.predicate(1)}:", *self.block(depth, in_loop)]
            return lines + orelse(0.4)

        def counted():
            header = f"for {self.name()} in range({self.number(1)} % 5):"
            return [header, *self.block(depth, True), *orelse(0.2)]

        def tested():
            header = f"while {self.predicate(1)}:"
            return [header, "    tick()", *self.block(depth, True), *orelse(0.2)]

        def endless():
            way_out = [f"    if {self.predicate(1)}:", "        break"]
            return ["while True:", "    tick()", *way_out, *self.block(depth, True)]

        return self.one_of(branch, branch, branch, counted, counted, tested, endless)

    def function(self, depth=2):
        ending = [f"    return {self.number(1)}"] if self.random.random() < 0.7 else []
        body = [f"    {line}" for line in self.compound(depth, False)]
        return "\n".join([f"def f({', '.join(NAMES)}):", f"    {self.simple()}", *body, *ending])

    def predicate_function(self):
        return f"f = lambda {', '.join(NAMES)}: {self.predicate(3)}"


class WholeLanguageWriter(Writer):
    """Adds `try`, `with`, `match`, comprehensions and nested functions."""

    def simple(self):
        name = self.name()
        return self.one_of(
            super().simple,
            super().simple,
            lambda: f"{name} = sum([{self.number(1)} for x in range(3) if {self.predicate(1)}])",
            lambda: f"{name} = any({self.predicate(1)} for x in range(2) for y in range(x))",
            lambda: f"{name} = (lambda x={name}: {self.number(1)})()",
            lambda: f"assert {self.predicate(1)}",
            lambda: f"tick({self.number(1)})",
        )

    def exit(self, in_loop):
        return "raise KeyError" if self.random.random() < 0.2 else super().exit(in_loop)

    def compound(self, depth, in_loop):
        def clause(header, chance=1.0):
            return [header, *self.block(depth, in_loop)] if self.random.random() < chance else []

        def protected():
            return ["try:", "    tick()", *self.block(depth, in_loop)]

        def handled():
            first = clause(self.random.choice(["except KeyError:", "except KeyError as error:"]))
            others = clause("except:", 0.2) + clause("else:", 0.3) + clause("finally:", 0.2)
            return protected() + first + others

        def matched():
            patterns = ["1", "2 | 3", "int(x) if x > 4", "[x, *_]", "{'k': x}", "None", "-1 as x"]
            cases = self.random.sample(patterns, self.random.randint(1, 3))
            lines = [line for case in cases for line in clause(f"case {case}:")]
            lines += clause("case _:", 0.5)
            return [f"match {self.name()}:", *(f"    {line}" for line in lines)]

        if self.random.random() < 0.5:
            return super().compound(depth, in_loop)
        return self.one_of(
            handled,
            handled,
            lambda: protected() + clause("finally:"),
            lambda: clause(self.random.choice(["with guard():", "with guard() as x:"])),
            matched,
        )
