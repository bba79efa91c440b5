"""Real code: whole modules of the standard library."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from keepwarm.syntax import decompile
from tests.syntax.compiling import operations


@pytest.mark.parametrize(
    "name", ["asyncio.tasks", "contextlib", "dataclasses", "difflib", "shlex", "tomllib._parser"]
)
def test_module_compiles_back_to_its_bytecode(name):
    path = Path(importlib.util.find_spec(name).origin)
    original = compile(path.read_bytes(), "<hidden>", "exec", dont_inherit=True)
    tree = decompile(original)
    assert isinstance(tree, ast.Module)
    assert operations(compile(tree, "<hidden>", "exec", dont_inherit=True)) == operations(original)


def test_code_without_columns():
    script = """
import pathlib, shlex
from keepwarm.syntax import decompile
code = compile(pathlib.Path(shlex.__file__).read_bytes(), "<hidden>", "exec")
assert not any(column for _, _, column, _ in code.co_positions())
print(*(node.name for node in decompile(code).body if hasattr(node, "name")))
"""
    command = [sys.executable, "-X", "no_debug_ranges", "-c", script]
    assert "shlex split join quote" in subprocess.check_output(command, text=True)
