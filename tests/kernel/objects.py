"""Many kernels have the same C around them, and it takes longer to compile than they do."""

import os
from pathlib import Path

import pytest

from keepwarm._config import settings
from keepwarm._native import toolchain

_objects = {}
_run_together = toolchain._run_together


def _run_what_is_new(steps):
    is_linking = not steps[0][1]
    if is_linking or settings().mode == "verify":  # That compares two real builds.
        _run_together(steps)
        return
    outputs = {(*command[:-1], text): Path(command[-1]) for command, text in steps}
    if new := [step for step, key in zip(steps, outputs, strict=True) if key not in _objects]:
        _run_together(new)
    for key, output in outputs.items():
        if key in _objects:
            output.write_bytes(_objects[key])
        else:
            _objects[key] = output.read_bytes()


@pytest.fixture(autouse=True)
def each_text_compiles_once(monkeypatch):
    """As under ccache, which does not take C on standard input."""
    monkeypatch.setattr(toolchain, "_run_together", _run_what_is_new)


@pytest.fixture
def unoptimised(monkeypatch):
    """For tests of what long programs mean, which would spend their time in the C optimiser."""
    monkeypatch.setenv("CFLAGS", os.environ.get("CFLAGS", "-O0"))
