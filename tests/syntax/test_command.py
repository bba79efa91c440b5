import os
import py_compile
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from keepwarm._cli import main

SOURCE = "class Shape:\n\n    def area(self, r=1):\n        return r * r\n"


@pytest.fixture
def pyc(tmp_path):
    (tmp_path / "shapes.py").write_text(SOURCE)
    return Path(py_compile.compile(tmp_path / "shapes.py", tmp_path / "compiled.pyc"))


def invoke(*args):
    return CliRunner().invoke(main, ["decompile", *map(str, args)])


def in_folder(folder, *args, **environment):
    command = [sys.executable, "-P", "-m", "keepwarm", "decompile", *args]
    return subprocess.check_output(command, cwd=folder, text=True, env=os.environ | environment)


def test_function_of_a_module_in_the_working_folder(pyc):
    assert in_folder(pyc.parent, "shapes:Shape.area") == "def area(self, r=1):\n    return r * r\n"


def test_pyc_file(pyc):
    assert invoke(pyc).output == SOURCE


def test_tree(pyc):
    assert invoke(pyc, "--ast").output.startswith("Module(\n  body=[\n    ClassDef(")


def test_terminal_gets_the_same_text_in_colour(pyc):
    output = in_folder(pyc.parent, pyc.name, FORCE_COLOR="1", TERM="xterm", NO_COLOR="")
    assert "\x1b[" in output
    assert re.sub(r"\x1b\[[\d;]*m", "", output) == SOURCE


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is not a .pyc file"),
        (lambda data: b"\x00\x01" + data[2:], "was not compiled by this Python"),
        (lambda data: data[:40], "is damaged"),
        (lambda data: data[:17] + b"\xff" * 4 + data[21:], "is damaged"),
        (lambda data: data[:16] + b"N", "holds no code"),
    ],
)
def test_bad_file_is_explained(pyc, damage, message):
    pyc.write_bytes(damage(pyc.read_bytes()))
    result = invoke(pyc)
    assert (result.exit_code, message in result.output) == (1, True)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("missing.pyc", "cannot read missing.pyc"),
        ("\x1b[2J.pyc", r"cannot read \x1b[2J.pyc"),
        ("textwrap", "expected MODULE:FUNCTION or FILE.pyc"),
        ("no_such_module:f", "No module named 'no_such_module'"),
        ("textwrap:nothing", "has no attribute 'nothing'"),
        ("math:sin", "expected a Python function, but sin is"),
    ],
)
def test_bad_target_is_explained(target, message, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    result = invoke(target)
    assert result.exit_code != 0
    assert message in result.output


@pytest.mark.parametrize(
    ("target", "message"),
    [("script:f", "script exits when it is imported"), ("script.py:f", "without .py")],
)
def test_script_is_explained(target, message, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    monkeypatch.chdir(tmp_path)
    (tmp_path / "script.py").write_text("raise SystemExit(0)")
    result = invoke(target)
    assert (result.exit_code, message in result.output) == (1, True)


def test_output_is_only_source_and_fits_any_encoding(tmp_path):
    (tmp_path / "noisy.py").write_text("print('hello')\nf = lambda: '\\u00e9'")
    assert in_folder(tmp_path, "noisy:f", PYTHONIOENCODING="cp1251") == "lambda: '\\xe9'\n"


@pytest.mark.parametrize("options", [(), ("--ast",)])
def test_integer_too_long_to_print_is_explained(tmp_path, options):
    (tmp_path / "vast.py").write_text("x = 0x" + "f" * 5000)
    result = invoke(py_compile.compile(tmp_path / "vast.py", tmp_path / "vast.pyc"), *options)
    assert (result.exit_code, "Exceeds the limit" in result.output) == (1, True)


def test_a_huge_file_is_refused_without_being_read(pyc):
    os.truncate(pyc, 1 << 40)
    assert "larger than 16 MiB" in invoke(pyc).output
