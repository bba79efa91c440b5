"""`keepwarm decompile`."""

from types import CodeType
from typing import Any

import click

from keepwarm._cli.output import failure

_HEADER_BYTES = 16  # of a .pyc file: the magic number, flags, and the source's date or hash
_LARGEST_PYC = 16 << 20


@click.command()
@click.argument("target")
@click.option("--ast", "as_tree", is_flag=True, help="Print the syntax tree instead of source.")
def decompile(target: str, as_tree: bool) -> None:
    """Recover source from bytecode.

    TARGET is MODULE:FUNCTION, such as textwrap:TextWrapper.wrap, or FILE.pyc. A module is
    imported to find the function; a .pyc file is only read.
    """
    import ast

    from rich.console import Console
    from rich.syntax import Syntax

    from keepwarm import syntax
    from keepwarm.syntax._api import decompile_to_text

    subject = _read_pyc(target) if target.endswith(".pyc") else _import(target)
    try:
        if as_tree:
            text = ast.dump(syntax.decompile(subject), indent=2)
        else:
            text = decompile_to_text(subject)
    except (RecursionError, ValueError) as error:  # from ast.dump: a long chain, a vast integer
        raise failure(f"cannot print the tree of {target}: {error}") from None
    console = Console(soft_wrap=True)
    text = text.encode(console.encoding, "backslashreplace").decode(console.encoding)
    if console.is_terminal:
        code = Syntax(text, "python", theme="ansi_dark", background_color="default")
        console.print(code.highlight(text), end="")
    else:
        click.echo(text)


def _read_pyc(path: str) -> CodeType:
    import marshal
    import platform
    from importlib.util import MAGIC_NUMBER

    try:
        with open(path, "rb") as file:
            data = file.read(_LARGEST_PYC + 1)
    except OSError as error:
        raise failure(f"cannot read {path}: {error.strerror}") from None
    if data[2:4] != MAGIC_NUMBER[2:]:
        raise failure(f"{path} is not a .pyc file")
    if not data.startswith(MAGIC_NUMBER):
        raise failure(
            f"{path} was not compiled by this Python ({platform.python_version()}). "
            "Run keepwarm with the version that wrote it."
        )
    if len(data) > _LARGEST_PYC:
        raise failure(f"{path} is larger than {_LARGEST_PYC >> 20} MiB, the limit for a .pyc file")
    try:
        code = marshal.loads(data[_HEADER_BYTES:])
    except (EOFError, ValueError, TypeError, SystemError, MemoryError) as error:
        raise failure(f"{path} is damaged: {str(error) or 'it gives an impossible size'}") from None
    if not isinstance(code, CodeType):
        raise failure(f"{path} is damaged: it holds no code")
    return code


def _import(target: str) -> Any:
    import os
    import pkgutil
    import sys
    from contextlib import redirect_stdout

    module, _, name = target.partition(":")
    if not module or not name:
        raise click.BadParameter("expected MODULE:FUNCTION or FILE.pyc", param_hint="TARGET")
    if module.endswith(".py") and os.path.isfile(module):
        raise failure(f"{module} is a file. Name it as it is imported, without .py")
    sys.path.insert(0, "")  # as `python -m` would
    try:
        with redirect_stdout(sys.stderr):  # what the module prints is no part of the source
            return pkgutil.resolve_name(target)
    except SystemExit:
        raise failure(f"cannot load {target}: {module} exits when it is imported") from None
    except Exception as error:  # importing runs the module
        raise failure(f"cannot load {target}: {type(error).__name__}: {error}") from None
