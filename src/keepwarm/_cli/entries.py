"""`keepwarm list` and `keepwarm show`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click

from keepwarm._cli import output
from keepwarm._cli.choosing import backend_option, json_option, local_store, usages_for, with_choice
from keepwarm._store import Entry, catalog
from keepwarm._store.catalog import Choice, Key
from keepwarm._store.record import LABEL, size_on_disk

_SHORT_KEY = 12
_ROWS = 100
_BOOKKEEPING = ("observed", "state", "pack")
_SCREEN_LINES = 21
# By the first word of a part's name, or of a condition's.
_BRANCHES = {
    "call": ("argument", "signature"),
    "code": ("code", "class"),
    "values": ("global", "closure", "default", "defaults"),
    "packages": ("package",),
    "options and settings": ("option", "setting"),
}


def _summary(key: Key, entry: Entry) -> dict[str, Any]:
    record = entry.record
    return {
        "key": key.address.key,
        "function": record.name,
        "backend": record.backend,
        "label": record.notes.get(LABEL),
        "size": size_on_disk(entry),
        "build_seconds": record.seconds,
        "created": record.created,
        "last_used": key.usage.last_used,
    }


@click.command("list")
@with_choice
@click.option("--all", "whole", is_flag=True, help=f"Do not stop the table at {_ROWS} rows.")
@json_option
def list_(choice: Choice, whole: bool, as_json: bool) -> None:
    """List entries, the last used first.

    FUNCTION is a dotted name, its end, or a pattern with *.
    """
    chosen = usages_for(choice)
    is_cut = not whole and not as_json
    keys = catalog.read_keys(
        local_store(), choice, chosen if is_cut else output.tracked(chosen, "Reading records")
    )
    summaries = (_summary(key, entry) for key in keys for entry in key.entries)
    rows = list(islice(summaries, _ROWS if is_cut else None))
    if as_json:
        output.print_json(rows)
    elif not rows:
        output.say("No entries.")
    else:
        has_labels = any(row["label"] for row in rows)
        print_table = output.print_long_table if len(rows) > _ROWS else output.print_table
        print_table(
            [
                "Key",
                "~Function",
                *["~Label"] * has_labels,
                "Back end",
                ">Size",
                ">Took",
                ">Last used",
            ],
            [
                (
                    row["key"][:_SHORT_KEY],
                    row["function"],
                    *[row["label"] or ""] * has_labels,
                    row["backend"],
                    output.size_in_words(row["size"]),
                    output.time_in_words(row["build_seconds"]),
                    output.ago(row["last_used"]),
                )
                for row in rows
            ],
        )
        if is_cut and next(summaries, None):
            more = sum(usage.records for usage in chosen) - _ROWS
            output.say(f"And {more:,} more, which --all shows.")


@click.command()
@click.argument("subject", metavar="KEY_OR_FUNCTION")
@backend_option
@click.option("--all", "whole", is_flag=True, help="Do not shorten the tree to fit a screen.")
@json_option
def show(subject: str, backend: str | None, whole: bool, as_json: bool) -> None:
    """Show what an entry depends on.

    It takes the start of a key from `keepwarm list`, or a function, for its last used entry.
    """
    key = _key_for(subject, backend)
    entry = key.entries[0]
    if as_json:
        about = {name: getattr(entry.record, name) for name in ("parts", "notes", "conditions")}
        output.print_json(_summary(key, entry) | about)
        return
    from rich.tree import Tree

    record = entry.record
    title = output.text(record.name, "bold")
    title += output.text(
        f"  {record.backend}, key {key.address.key[:_SHORT_KEY]}, "
        f"{output.size_in_words(size_on_disk(entry))}, made {output.ago(record.created)} "
        f"in {output.time_in_words(record.seconds)}"
    )
    if LABEL in record.notes:
        title += output.text(f"  {record.notes[LABEL]}", "italic")
    tree, branches = Tree(title), list(_branches(entry))
    most = None if whole else _leaves_that_fit([len(leaves) for _, leaves in branches])
    for label, leaves in branches:
        hidden = leaves[most:] if most else []
        branch = tree.add(
            output.text(label, "bold")
            + output.text(f"  and {len(hidden):,} more, which --all shows" * bool(hidden), "dim")
        )
        for name, detail in leaves[:most]:
            line = output.text(name) + output.text(f"  {detail}".rstrip(), "dim")
            line.no_wrap, line.overflow = not whole, None if whole else "ellipsis"
            branch.add(line)
    output.console().print(tree)


def _leaves_that_fit(counts: list[int]) -> int:
    """The most that each branch may show."""
    room = _SCREEN_LINES - len(counts)
    return max(
        (n for n in range(1, room) if sum(min(n, each) for each in counts) <= room), default=1
    )


def _key_for(subject: str, backend: str | None) -> Key:
    keys = []
    if re.fullmatch("[0-9a-fA-F]{4,64}", subject):
        choice = Choice(backend=backend, key_prefix=subject.lower())
        keys = list(catalog.keys(local_store(), choice))
        if (count := len({key.address.key for key in keys})) > 1:
            raise output.failure(f"{count} keys start with {subject}. Give more of it.")
        del keys[1:]  # One function under several names, which depends on the same.
        if keys and not keys[0].entries and keys[0].damage:
            raise output.failure(f"the entry is damaged: {keys[0].damage[0]}")
    keys = [key for key in keys or _last_used_keys(Choice((subject,), backend)) if key.entries]
    if not keys:
        raise output.failure(f"{subject} has no entries. Try `keepwarm why {subject}`.")
    if len(names := sorted({key.entries[0].record.name for key in keys})) > 1:
        raise output.failure(f"{subject} could be any of {', '.join(names)}")
    return keys[0]


def _last_used_keys(choice: Choice) -> Iterator[Key]:
    """One of each function."""
    store, seen = local_store(), set()
    for usage in usages_for(choice):
        if usage.group not in seen and (key := catalog.read_key(store, usage)).entries:
            seen.add(usage.group)
            yield key


def _branches(entry: Entry) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    record = entry.record
    rest = {name: record.notes.get(name, digest[:8]) for name, digest in record.parts.items()}
    for label, kinds in _BRANCHES.items():
        if names := sorted(name for name in rest if name.partition(" ")[0] in kinds):
            bare = label in ("code", "packages")
            yield (
                label,
                [(name.partition(" ")[2] if bare else name, rest.pop(name)) for name in names],
            )
    if rest:
        yield "other parts", sorted(rest.items())
    if conditions := list(_flattened(record.conditions)):
        yield "checked at each hit", conditions


# Marks of the format, and the state in which a hit leaves a random generator.
_NOT_CHECKED = ("observed ", "state ", "leaves ")


def _flattened(conditions: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, state in conditions.items():
        if name.endswith(" .") and name.partition(" ")[0] in _BOOKKEEPING:
            continue
        if isinstance(state, dict):
            yield from _flattened(state)
        elif isinstance(state, list):
            yield name, ", ".join(map(str, state))
        elif not name.startswith(_NOT_CHECKED):
            yield name, re.sub("(?<=^[0-9a-f]{8})[0-9a-f]{24}", "", str(state))
