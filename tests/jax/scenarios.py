"""Runs the programs in `programs/` in fresh processes, with `jax.jit` as the oracle.

Starting JAX is slow, so one program holds many scenarios. An edit replaces each 1.5 in its text.
"""

import ast
import json
import os
import shutil
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

from tests.project import Project

PROGRAMS = Path(__file__).with_name("programs")


def scenarios_in(program, marked="scenario"):
    tree = ast.parse((PROGRAMS / f"{program}.py").read_text(encoding="utf-8"))
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    return [each.name for each in functions if marked in map(ast.unparse, each.decorator_list)]


class Runs:
    """Each run is made when it is first asked for, after those that must come before it."""

    def __init__(self, program, folder, **variables):
        self.project = Project(folder)
        self.variables = {"JAX_PLATFORMS": "cpu", "KEEPWARM_DIR": folder / "cache", **variables}
        self.text = (PROGRAMS / f"{program}.py").read_text(encoding="utf-8")
        shutil.copy(PROGRAMS / "harness.py", folder)
        self._seed = 0

    def run(self, edited=False, only=(), **variables):
        self._seed += 1
        text = self.text.replace("1.5", "2.5") if edited else self.text
        # Every line moves, too.
        self.project.write("main.py", "\n" * self._seed + text)
        variables = {**self.variables, "PYTHONHASHSEED": self._seed, **variables}
        unset = {name: "" for name in os.environ if name.startswith("KEEPWARM_")}
        self.project.run("main.py", *only, **unset | variables)
        report = json.loads((self.project.folder / "report.json").read_text())
        return {name: SimpleNamespace(**fields) for name, fields in report.items()}

    @cached_property
    def oracle(self):
        return self.run(JIT="jax")

    @cached_property
    def cold(self):
        return self.run()

    @cached_property
    def warm(self):
        assert self.cold
        return self.run()

    @cached_property
    def edited_oracle(self):
        return self.run(edited=True, JIT="jax")

    @cached_property
    def edited(self):
        assert self.warm
        return self.run(edited=True)

    def check_starts_warm(self, name):
        oracle, cold, warm = self.oracle[name], self.cold[name], self.warm[name]
        assert cold.result == warm.result == oracle.result
        assert cold.warnings == warm.warnings == []
        assert cold.misses and cold.compiled
        assert (warm.hits, warm.misses, warm.compiled) == (cold.hits + cold.misses, 0, 0), warm.log

    def check_is_only_traced(self, name):
        """It cannot have the first key, says so once, and still is not compiled again."""
        oracle, cold, warm = self.oracle[name], self.cold[name], self.warm[name]
        assert cold.result == warm.result == oracle.result
        assert len(cold.warnings) == 1 and "traced at every start" in cold.warnings[0]
        assert cold.compiled and warm.misses and not warm.compiled

    def check_sees_the_edit(self, name):
        assert self.cold[name].result != self.edited_oracle[name].result, "it proves nothing"
        assert self.edited[name].result == self.edited_oracle[name].result
