import json

import pytest
from click.testing import CliRunner

from keepwarm._cli import main

PIPELINE = """
    import sys, keepwarm
    import helpers

    @keepwarm.memoize
    def load(name):
        return open(name).read()

    @keepwarm.memoize
    def fit(x):
        return helpers.step(x)

    print(load("data.txt"), [fit(x) for x in range(3)])
"""


class Command:
    def __call__(self, *arguments, status=0, **options):
        done = CliRunner().invoke(
            main, list(map(str, arguments)), catch_exceptions=False, **options
        )
        assert done.exit_code == status, done.output
        return done.output

    def json(self, *arguments, status=0):
        return json.loads(self(*arguments, "--json", status=status))

    def functions(self):
        return sorted(row["function"] for row in self.json("list"))


@pytest.fixture
def command():
    return Command()


@pytest.fixture
def pipeline(project):
    """A program that has run once, and left an entry of `load` and three of `fit`."""
    project.write("main.py", PIPELINE)
    project.write("helpers.py", "RATE = 2\ndef step(x):\n    return x * RATE")
    project.write("data.txt", "data")
    project.run()
    return project
