import importlib
import os
import sys
import textwrap

import pytest

import keepwarm

PRELUDE = """\
import collections, functools, glob, importlib, itertools, json, os, random, sys, threading
from pathlib import Path
from keepwarm import memoize
"""


class Workspace:
    """A project in this process. `load` imports it afresh, as the next process would."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def load(self, source=None):
        if source is not None:
            self.write("work.py", PRELUDE + textwrap.dedent(source))
        self.unload()
        importlib.invalidate_caches()
        return importlib.import_module("work")

    def unload(self):
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(self.folder)):
                del sys.modules[name]


@pytest.fixture
def space(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    workspace = Workspace(tmp_path)
    yield workspace
    workspace.unload()
    os.chdir(tmp_path)


@pytest.fixture
def outcome():
    """Calls a function, and gives "hit" if it made no miss, or else "miss", with its value."""

    def call(function, /, *args, **kwargs):
        before = keepwarm.stats().misses
        value = function(*args, **kwargs)
        return "hit" if keepwarm.stats().misses == before else "miss", value

    return call
