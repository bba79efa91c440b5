"""The options that commands share, and the keys that they pick from the store."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any

import click

from keepwarm._cli.output import failure, progress, tracked
from keepwarm._config import settings
from keepwarm._store import LocalStore, catalog, journal
from keepwarm._store.catalog import Choice, Key
from keepwarm._store.usage import Usage

Command = Callable[..., None]

_BACK_ENDS = ("memoize", "numba", "jax", "cython", "kernel")
_UNITS = {"s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600}
_UNITS |= {"hr": 3600, "hour": 3600, "d": 86400, "day": 86400, "w": 604800, "week": 604800}
_UNITS |= {unit + "s": seconds for unit, seconds in _UNITS.items() if len(unit) > 1}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
backend_option = click.option(
    "--backend", type=click.Choice(_BACK_ENDS, case_sensitive=False), help="Only this back end."
)


def _age(typed: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+)\s*([a-z]+)", typed.strip().lower())
    if not found or found[2] not in _UNITS:
        raise ValueError(f"{typed!r} is not an age, such as 90s, 30m, 12h, 7d or 2 weeks")
    return float(found[1]) * _UNITS[found[2]]


def with_choice(command: Command) -> Command:
    """Give a command the argument `choice`."""

    @click.argument("functions", nargs=-1, metavar="[FUNCTION]...")
    @click.option("--function", "-f", "more", multiple=True, metavar="NAME", help="As FUNCTION.")
    @backend_option
    @click.option("--label", default="", metavar="TEXT", help="With this in its label.")
    @click.option("--older-than", type=_age, metavar="AGE", help="Not used for this long, as 30d.")
    @click.option("--newer-than", type=_age, metavar="AGE", help="Used within this time, as 12h.")
    @functools.wraps(command)
    def chosen(
        functions: tuple[str, ...],
        more: tuple[str, ...],
        backend: str | None,
        label: str,
        older_than: float | None,
        newer_than: float | None,
        **others: Any,
    ) -> None:
        choice = Choice(functions + more, backend, older_than, newer_than, label=label)
        command(choice=choice, **others)

    return chosen


def local_store() -> LocalStore:
    return LocalStore(settings().dir)


def usages_for(choice: Choice) -> list[Usage]:
    """Last used first. A function that the store has never heard of is an error."""
    store = local_store()
    if choice.functions:
        known = {*journal.read(store), *catalog.functions(store)}
        if unknown := _unmatched(choice, known):
            raise no_such_function(unknown[0], known)
    with progress() as bar:
        bar.add_task("Reading the store", total=None)
        return sorted(catalog.usages(store, choice), key=attrgetter("last_used"), reverse=True)


def keys_for(choice: Choice) -> list[Key]:
    """`usages_for`, with their records."""
    chosen = tracked(usages_for(choice), "Reading records")
    return list(catalog.read_keys(local_store(), choice, chosen))


def _unmatched(choice: Choice, functions: Iterable[journal.Function]) -> tuple[str, ...]:
    return tuple(
        name
        for name in choice.functions
        if not any(Choice((name,)).takes_function(*each) for each in functions)
    )


def no_such_function(typed: str, known: Iterable[journal.Function]) -> click.ClickException:
    from difflib import get_close_matches

    names = {form: name for _, name in known for form in (name, name.rpartition(".")[2])}
    close = get_close_matches(typed, names, n=1)
    hint = f"Did you mean {names[close[0]]}?" if close else "`keepwarm stats` lists them."
    return failure(f"no function matches {typed!r} in the store at {settings().dir}. {hint}")
