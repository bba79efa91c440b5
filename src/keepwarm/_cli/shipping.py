"""`keepwarm export --package` and `keepwarm merge`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

import click

from keepwarm._cli import output
from keepwarm._cli.bundle_files import replacing, with_what_they_need
from keepwarm._cli.choosing import json_option, keys_for, local_store
from keepwarm._config import settings
from keepwarm._shipping.bundle import BACK_ENDS, Bundle, Content, write
from keepwarm._store import DamageError, Entry, Record
from keepwarm._store.catalog import Choice, Key

_OF_NUMBA = ("?.", "numba.")
_VERSIONED = ("python", "numba", "numpy", "jax")


def _belongs(record: Record, package: str) -> bool:
    is_within = record.name.startswith(package + ".") or fnmatchcase(record.name, package)
    return is_within and record.backend in BACK_ENDS


def _is_numbas_helper(record: Record, packages: Sequence[str]) -> bool:
    """Through these Python reaches a jitclass or a typed container. They bear Numba's names."""
    code = (part[5:] for part in record.parts if part.startswith("code "))
    allowed = (*_OF_NUMBA, *(f"{name}." for name in packages))
    is_named_so = record.backend == "numba" and record.name.startswith(_OF_NUMBA)
    return is_named_so and all(name.startswith(allowed) for name in code)


def _keys_of(package: str, keys: list[Key]) -> list[Key]:
    if found := [key for key in keys if key.entries and _belongs(key.entries[0].record, package)]:
        return found
    records = (key.entries[0].record for key in keys if key.entries)
    others = sorted({r.name.partition(".")[0] for r in records if r.backend in BACK_ENDS})
    raise output.failure(
        f"there is no compiled code of the package {package!r} in the store at {settings().dir}. "
        + (f"It has code of {', '.join(others[:10])}. " if others else "")
        + "Delete any earlier bundle, and run the warm-up with the same KEEPWARM_DIR."
    )


def export_packages(file: str, typed: Sequence[str], choice: Choice, as_json: bool) -> None:
    from keepwarm._shipping.contents import from_store

    packages = [name.strip().rstrip("/").replace("-", "_") for name in typed]
    chosen = keys_for(choice)
    keys = [key for name in packages for key in _keys_of(name, chosen)]
    keys += (k for k in chosen if k.entries and _is_numbas_helper(k.entries[0].record, packages))
    left_out: list[str] = []

    def leave_out(entry: Entry, cause: str) -> None:
        left_out.append(entry.record.name)
        output.say(f"Left out an entry of {entry.record.name}: {cause}", err=True)

    entries = [entry for key in with_what_they_need(keys) for entry in key.entries]
    earlier = _functions_in(file)
    records = _write(file, from_store(local_store(), entries, packages, leave_out))
    if lost := sorted(earlier - {record.name for record in records} - set(left_out)):
        output.say(
            f"The earlier bundle also held {', '.join(lost[:10])}. What a bundle serves does not "
            "reach the store, so delete it before the warm-up.",
            err=True,
        )
    _report("Exported", file, records, as_json, left_out=len(left_out))


@click.command()
@click.argument("file", type=click.Path(dir_okay=False))
@click.argument("bundles", nargs=-1, required=True, type=click.Path(dir_okay=False))
@json_option
def merge(file: str, bundles: tuple[str, ...], as_json: bool) -> None:
    """Join bundles from `export --package` into FILE, which may be one of them."""
    from keepwarm._shipping.contents import from_bundles

    sources = []
    for path in map(os.path.expanduser, bundles):
        try:
            sources.append(Bundle(path))
        except DamageError as damage:
            raise output.failure(f"cannot merge {path}: {damage}") from None
    file = os.path.expanduser(file)
    if os.path.exists(file) and not any(os.path.samefile(file, each.path) for each in sources):
        # As in `keepwarm merge *.bundle`, which would lose the first.
        raise output.failure(f"{file} exists. Name it among the bundles too, or delete it.")
    _report("Merged", file, _write(file, from_bundles(sources)), as_json)


def _functions_in(file: str) -> set[str]:
    with suppress(OSError, DamageError):
        bundle = Bundle(file)
        return {entry.record.name for at in bundle.addresses() for entry in bundle.entries(at)}
    return set()


def _write(file: str, contents: Iterable[Content]) -> list[Record]:
    from tempfile import TemporaryFile

    records: list[Record] = []

    def noted() -> Iterator[Content]:
        for content in contents:
            records.append(content[1])
            yield content

    try:
        with replacing(file) as draft, TemporaryFile(dir=os.path.dirname(draft.name)) as scratch:
            write(draft, scratch, noted())
            if not records:
                raise DamageError("it would be empty")
    except DamageError as damage:
        raise output.failure(f"cannot write {file}: {damage}") from None
    return records


def _target_of(record: Record) -> str | None:
    notes = record.notes
    known = {name: notes.get(f"package {name}") for name in _VERSIONED}
    versions = [f"{name} {version}" for name, version in known.items() if version]
    machine = [notes[name] for name in ("python abi", "processor") if name in notes]
    return ", ".join([record.backend, *versions, *machine]) if versions else None


def _report(verb: str, file: str, records: list[Record], as_json: bool, **more: int) -> None:
    size = os.path.getsize(file)
    targets = dict(sorted(Counter(filter(None, map(_target_of, records))).items()))
    if as_json:
        output.print_json({"entries": len(records), "size": size, "targets": targets, **more})
    else:
        amount = f"{output.entries_in_words(len(records))} ({output.size_in_words(size)})"
        output.say(f"{verb} {amount} to {file}")
        for target, count in targets.items():
            output.say(f"{count:6}  {target}")
    for caveat in _caveats(records):
        output.say(caveat, err=True)


def _caveats(records: list[Record]) -> Iterator[str]:
    """What may keep the code from serving a user."""
    if {record.notes.get("processor") for record in records} - {None} == {"native"}:
        yield (
            "Its code serves only processors like this one. For others, run the warm-up with "
            "KEEPWARM_CPU=baseline."
        )
    parts = {part for each in records for part in each.parts if part.startswith("setting NUMBA")}
    parts |= {part for each in records for part in each.notes if part.startswith("setting ")}
    if parts:
        names = ", ".join(sorted(part.removeprefix("setting ") for part in parts))
        yield f"Some of its code serves only users who have the same {names}."
    in_any_order = {str(each.parts) for each in records if "leftovers" not in each.conditions}
    for name in sorted({each.name for each in records if str(each.parts) not in in_any_order}):
        yield (
            f"{name} holds a callee that was compiled earlier with other flags or globals, so it "
            "serves only programs that do the same. Call it first in a warm-up of its own."
        )
