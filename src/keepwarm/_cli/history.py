"""`keepwarm stats` and `keepwarm why`."""

from __future__ import annotations

from collections import Counter
from typing import Any

import click

from keepwarm._cli import output
from keepwarm._cli.choosing import (
    backend_option,
    json_option,
    local_store,
    no_such_function,
)
from keepwarm._config import settings
from keepwarm._events import Tally
from keepwarm._store import catalog, journal
from keepwarm._store.catalog import Choice
from keepwarm._store.usage import size_of_hints, usages_in

_TOTALS = ("entries", "size", "hits", "misses", "seconds_saved")


def _tallies(choice: Choice) -> dict[journal.Function, Tally]:
    found = journal.read(local_store())
    return {function: found[function] for function in found if choice.takes_function(*function)}


@click.command()
@click.argument("functions", nargs=-1, metavar="[FUNCTION]...")
@backend_option
@json_option
def stats(functions: tuple[str, ...], backend: str | None, as_json: bool) -> None:
    """Show size, hits, misses and time saved for each function."""
    choice = Choice(functions, backend)
    entries: Counter[journal.Function] = Counter()
    sizes: Counter[journal.Function] = Counter()
    store, tallies = local_store(), _tallies(choice)
    groups = list(catalog.groups(store))
    known = {*journal.read(store), *(function for function, _ in groups)}
    for name in functions:
        if not any(Choice((name,)).takes_function(*each) for each in known):
            raise no_such_function(name, known)
    for function, group in output.tracked(groups, "Reading the store"):
        if choice.takes_function(*function):
            keys = usages_in(group)
            entries[function] += sum(usage.records for usage in keys)
            sizes[function] += sum(usage.size for usage in keys)
    tallies = {function: Tally() for function in entries} | tallies
    rows: list[dict[str, Any]] = [
        {
            "function": function[1],
            "backend": function[0],
            "entries": entries[function],
            "size": sizes[function],
            "hits": tally.hits,
            "misses": sum(tally.misses.values()),
            "misses_by_reason": tally.misses,
            "seconds_saved": tally.seconds_saved,
        }
        for function, tally in tallies.items()
    ]
    rows.sort(key=lambda row: (-row["seconds_saved"], row["function"]))
    totals = {name: sum(row[name] for row in rows) for name in _TOTALS}
    current, hints = settings(), size_of_hints(store.root)
    if as_json:
        about = {"dir": current.dir, "max_size": current.max_size, "size_of_hints": hints}
        output.print_json({**about, **totals, "functions": rows})
        return
    if not store.exists():
        output.say(f"There is no store in {current.dir} yet.")
        return
    if rows:
        headings = ["~Function", "Back end", ">Entries", ">Size", ">Hits", "~Misses", ">Saved"]
        output.print_table(headings, map(_cells, rows))
        output.say("")
    used = totals["size"] + (0 if functions or backend else hints)
    output.say(
        f"{output.entries_in_words(totals['entries'])}, {output.size_in_words(used)} of "
        f"{output.size_in_words(current.max_size)}, in {current.dir}"
    )
    output.say(
        f"{output.counted(totals['hits'], 'hit')}, "
        f"{output.counted(totals['misses'], 'miss', 'misses')}, "
        f"{output.time_in_words(totals['seconds_saved'])} saved"
    )


def _cells(row: dict[str, Any]) -> list[str]:
    reasons = Counter(row["misses_by_reason"]).most_common()
    return [
        row["function"],
        row["backend"],
        f"{row['entries']:,}",
        output.size_in_words(row["size"]),
        f"{row['hits']:,}",
        ", ".join(f"{count:,} {reason}" for reason, count in reasons) or "0",
        output.time_in_words(row["seconds_saved"]),
    ]


@click.command()
@click.argument("function")
@backend_option
@json_option
def why(function: str, backend: str | None, as_json: bool) -> None:
    """Tell what changed at a function's last miss.

    FUNCTION is a dotted name, its end, or a pattern with *.
    """
    choice, store = Choice((function,), backend), local_store()
    tallies = _tallies(choice)
    misses = [(tally.last_miss, *each) for each, tally in tallies.items() if tally.last_miss]
    if not tallies and not any(choice.takes_function(*each) for each in catalog.functions(store)):
        raise no_such_function(function, journal.read(store))
    misses.sort(reverse=True)
    if as_json:
        fields = "time", "reason", "detail"
        output.print_json(
            [
                {"function": name, "backend": kind, **dict(zip(fields, miss, strict=True))}
                for miss, kind, name in misses
            ]
        )
        return
    for (moment, _, detail), kind, name in misses:
        output.say(f"{name} ({kind}) last missed {output.ago(moment)}: {detail}")
    if not misses:
        output.say(f"No miss of {function} is on record in this store.")
