"""An author's checkout and a user's installed copy of one package."""

import json
import shutil
import textwrap

import pytest

from tests.project import Project

INIT = """
    import os, keepwarm
    keepwarm.attach(os.path.join(os.path.dirname(__file__), "warm.bundle"))
"""
REPORT = """
import json, sys, keepwarm
print(json.dumps([value, *keepwarm.stats()[:2], "numba" in sys.modules]))
"""


class Package(Project):
    """`geo`, in a folder that is on the path of main.py."""

    def __init__(self, folder, home=""):
        super().__init__(folder)
        self.home = folder / home
        self.bundle = self.home / "geo" / "warm.bundle"
        self.store = folder / "store"

    def create(self, main, **modules):
        self.write("geo/__init__.py", INIT)
        for name, text in modules.items():
            self.write(f"geo/{name}.py", text)
        self.write("main.py", textwrap.dedent(main) + REPORT)
        return self

    def start(self, *arguments, **variables):
        usual = {"KEEPWARM_DIR": self.store, "PYTHONPATH": self.home}
        return super().start(*arguments, **usual | variables)

    def call(self, *arguments, **variables):
        """The value, hits, misses, whether Numba was imported, and the warnings."""
        done = self.run("main.py", *arguments, **variables)
        warnings = [line for line in done.stderr.splitlines() if "KeepwarmWarning:" in line]
        return *json.loads(done.stdout.splitlines()[-1]), warnings

    def command(self, *arguments, **options):
        return self.run("-m", "keepwarm", *arguments, **options)

    def export(self, *more, **options):
        return self.command("export", "--package", "geo", self.bundle, *more, **options)

    def installed(self, folder):
        """A copy as a wheel would leave it."""
        user = Package(folder, "lib/site-packages")
        shutil.copytree(self.home / "geo", user.home / "geo")
        shutil.copy(self.folder / "main.py", folder)
        files = sorted(path.relative_to(user.home) for path in (user.home / "geo").iterdir())
        user.write("lib/site-packages/geo-1.0.dist-info/METADATA", "Name: geo\nVersion: 1.0\n")
        record = "".join(f"{path},sha256=x,1\n" for path in files)
        user.write("lib/site-packages/geo-1.0.dist-info/RECORD", record)
        return user


@pytest.fixture
def author(tmp_path):
    return Package(tmp_path / "author")
