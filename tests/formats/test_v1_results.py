"""Results of version 0.1 keep hitting unless they may be wrong, and all stay listed."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import Command

FIXTURE = Path(__file__).with_name("v1") / "results"
# A patch release of Python changes every key, and no bytecode.
PATCH_RELEASE = "from keepwarm._fingerprint import packages\npackages.PYTHON.version = '3.11.7'"


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the keys hold bytecode of 3.11")
def test_right_results_hit_and_the_others_stay_listed(project):
    os.environ["KEEPWARM_SECRET"] = "the secret of the v1 fixture"
    Command()("import", FIXTURE / "bundle")
    source = (FIXTURE / "program.py").read_text()
    names = re.findall(r"def ((?:right|wrong)_\w+)", source)
    assert len(Command().json("list")) == len(names)
    project.write("program.py", source)
    project.write("sitecustomize.py", PATCH_RELEASE)
    hits = project.output("program.py", PYTHONPATH=project.folder).split()
    assert hits == [name for name in names if name.startswith("right_")]
    assert not Command().json("check")["damaged"]
    for name in names:
        assert Command().json("list", name)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the keys hold bytecode of 3.11")
def test_results_that_may_rest_on_unseen_reads_miss_until_that_is_accepted(project):
    os.environ["KEEPWARM_SECRET"] = "the secret of the v1 fixture"
    Command()("import", FIXTURE.with_name("reads") / "bundle")
    source = (FIXTURE.with_name("reads") / "program.py").read_text()
    names = re.findall(r"def ((?:right|wrong)_\w+)", source)
    project.write("program.py", source)
    project.write("sitecustomize.py", PATCH_RELEASE)
    right = [name for name in names if name.startswith("right_")]
    assert project.output("program.py", PYTHONPATH=project.folder).split() == right
    hits = project.output("program.py", PYTHONPATH=project.folder, KEEPWARM_ACCEPT="network,clock")
    assert hits.split() == [*right, "wrong_clock", "wrong_download"]
    project.run("program.py", "call", PYTHONPATH=project.folder)
    assert len(Command().json("list")) == len(names) + 3  # The new ones lie beside the old.
