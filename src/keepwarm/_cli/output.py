"""How commands print. Whatever came from a store or a user goes through `printable`, as text."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import click

from keepwarm._events import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress
    from rich.text import Text

T = TypeVar("T")

_WIDTH_OF_A_PIPE = 10_000


def failure(message: str) -> click.ClickException:
    return click.ClickException(printable(message))


def say(line: str, err: bool = False) -> None:
    click.echo(_encodable(line), err=err)


def _encodable(line: str) -> str:
    encoding = sys.stdout.encoding if sys.stdout else "ascii"  # It may have been closed.
    return printable(line).encode(encoding, "backslashreplace").decode(encoding)


def text(line: str, style: str = "") -> Text:
    from rich.text import Text

    return Text(_encodable(line), style)


def console() -> Console:
    from rich.console import Console

    found = Console()
    if not found.is_terminal:  # Nothing is wrapped for grep.
        found.width = _WIDTH_OF_A_PIPE
    return found


def print_json(value: object) -> None:
    import json

    if isinstance(value, list) and value:  # A row to a line, as indenting is five times slower.
        click.echo("[\n  " + ",\n  ".join(map(json.dumps, value)) + "\n]")
    else:
        click.echo(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """A heading that starts with `>` is a figure's, and one with `~` is of text that may wrap."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(
            heading.lstrip(">~"),
            justify="right" if heading[0] == ">" else "left",
            no_wrap=heading[0] != "~",
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(text(cell) if isinstance(cell, str) else cell for cell in row))
    console().print(table)


def print_long_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As `print_table`, with no wrapping, which takes a millisecond for each row."""
    lines = [[heading.lstrip(">~") for heading in headings], *([*map(_encodable, r)] for r in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = [">" if heading[0] == ">" else "<" for heading in headings]
    form = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    click.echo("\n".join(form.format(*line) for line in lines))


def progress() -> Progress:
    """On stderr, only in a terminal, and gone when it ends."""
    from rich.console import Console
    from rich.progress import Progress

    stderr = Console(stderr=True)
    return Progress(console=stderr, transient=True, disable=not stderr.is_terminal)


def tracked(items: Iterable[T], description: str) -> Iterable[T]:
    with progress() as bar:
        yield from bar.track(items, description=description)


def size_in_words(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} {unit}" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def time_in_words(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= length:
            return f"{seconds / length:.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds * 1000:.0f} ms"


def ago(moment: float) -> str:
    seconds = time.time() - moment
    return "just now" if seconds < 1 else f"{time_in_words(int(seconds))} ago"


def counted(number: int, singular: str, plural: str = "") -> str:
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"


def entries_in_words(number: int) -> str:
    return counted(number, "entry", "entries")
