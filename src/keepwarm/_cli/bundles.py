"""`keepwarm export` and `keepwarm import`."""

from __future__ import annotations

import os

import click

from keepwarm._cli import output
from keepwarm._cli.choosing import json_option, keys_for, local_store, with_choice
from keepwarm._config import settings
from keepwarm._store import DamageError, catalog
from keepwarm._store.catalog import Choice, Key
from keepwarm._store.local import footprint, room_in
from keepwarm._store.record import NEEDS, size_on_disk


def _with_what_they_need(keys: list[Key]) -> list[Key]:
    records = [entry.record for key in keys for entry in key.entries]
    needed = {Choice((r.conditions[NEEDS],), r.backend) for r in records if NEEDS in r.conditions}
    more = [key for choice in needed for key in catalog.keys(local_store(), choice)]
    return list({key.address: key for key in more + keys}.values())


def _obstacle_to_writing(path: str) -> str:
    from keepwarm._remote.bundles import is_bundle

    if not os.path.isdir(parent := os.path.dirname(path)):
        return f"there is no folder {parent}"
    if not os.path.exists(path):
        return ""
    if not os.path.isfile(path):
        return "it is not a regular file"
    with open(path, "rb") as file:
        may_replace = is_bundle(file) or not os.path.getsize(path)
    return "" if may_replace else "it exists and is not a bundle. The first argument is the file"


@click.command()
@click.argument("file", type=click.Path(dir_okay=False))
@with_choice
@json_option
def export(file: str, choice: Choice, as_json: bool) -> None:
    """Write entries to a signed bundle, for a container or CI.

    FUNCTION is a dotted name, its end, or a pattern with *.
    """
    import tempfile

    from keepwarm._remote import bundles
    from keepwarm._remote.seal import signer_for, weakness_of

    if weakness := weakness_of(settings()):
        raise output.failure(f"cannot export: {weakness}")
    signer, file = signer_for(settings()), os.path.expanduser(file)
    keys = _with_what_they_need(keys_for(choice))
    # Oldest first, so that the order of use is the same after an import.
    entries = [entry for key in reversed(keys) for entry in reversed(key.entries)]
    if not entries:
        raise output.failure(f"there is nothing to export from {settings().dir}")
    target = os.path.realpath(file)
    if obstacle := _obstacle_to_writing(target):
        raise output.failure(f"cannot write {file}: {obstacle}")
    with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as folder:
        with open(draft := os.path.join(folder, "bundle"), "wb") as bundle:
            left_out = bundles.write(
                bundle, signer, local_store(), output.tracked(entries, "Exporting")
            )
        os.replace(draft, target)
    damage = [(entry.record.name, str(cause)) for entry, cause in left_out]
    damage += [(f"key {key.address.key:.12}", str(each)) for key in keys for each in key.damage]
    for name, cause in damage:
        output.say(f"Left out a damaged entry of {name}: {cause}", err=True)
    count, size = len(entries) - len(left_out), os.path.getsize(target)
    if as_json:
        output.print_json({"entries": count, "size": size, "damaged": len(damage)})
    else:
        amount = f"{output.entries_in_words(count)} ({output.size_in_words(size)})"
        output.say(f"Exported {amount} to {file}")


@click.command("import")
@click.argument("file", type=click.Path(dir_okay=False))
@json_option
def import_(file: str, as_json: bool) -> None:
    """Add a bundle's entries to the local store.

    Nothing is written unless all of it passes its signatures.
    """
    from keepwarm._remote import bundles

    current = settings()
    with open(os.path.expanduser(file), "rb") as bundle, output.progress() as bar:
        if not bundle.seekable():
            raise output.failure(f"cannot import {file}: it is read twice, so it cannot be a pipe")
        try:
            signer = bundles.signer_of(bundle, current)
            task = bar.add_task("Verifying", total=os.fstat(bundle.fileno()).st_size)
            entries = bundles.verify(
                bundle, signer, lambda: bar.update(task, completed=bundle.tell())
            )
            size = sum(map(size_on_disk, entries))
            if (needed := sum(map(footprint, entries))) > (room := room_in(current.max_size)):
                raise output.failure(
                    f"{file} takes {output.size_in_words(needed)} on disk, and the store is "
                    f"trimmed to {output.size_in_words(room)}. Raise KEEPWARM_MAX_SIZE."
                )
            written = bundles.unpack(bundle, signer, local_store(), current.max_size)
            count = sum(1 for _ in bar.track(written, len(entries), description="Importing"))
        except DamageError as cause:
            raise output.failure(f"cannot import {file}: {cause}") from None
    if as_json:
        output.print_json({"entries": count, "size": size})
    else:
        amount = f"{output.entries_in_words(count)} ({output.size_in_words(size)})"
        output.say(f"Imported {amount} into {current.dir}")
