"""`keepwarm export` and `keepwarm import`."""

from __future__ import annotations

import os

import click

from keepwarm._cli import output
from keepwarm._cli.bundle_files import is_for_a_package, replacing, with_what_they_need
from keepwarm._cli.choosing import json_option, keys_for, local_store, with_choice
from keepwarm._cli.shipping import export_packages
from keepwarm._config import settings
from keepwarm._store import DamageError
from keepwarm._store.catalog import Choice
from keepwarm._store.local import footprint, room_in
from keepwarm._store.record import size_on_disk


@click.command()
@click.argument("file", type=click.Path(dir_okay=False))
@click.option(
    "--package", "packages", multiple=True, metavar="NAME", help="Its compiled code, unsigned."
)
@with_choice
@json_option
def export(file: str, packages: tuple[str, ...], choice: Choice, as_json: bool) -> None:
    """Write entries to a signed bundle, or a package's compiled code to ship with it.

    FUNCTION is a dotted name, its end, or a pattern with *. With --package the bundle needs no
    secret, holds no results, and is for keepwarm.attach().
    """
    if packages:
        export_packages(os.path.expanduser(file), packages, choice, as_json)
        return
    from keepwarm._remote import bundles
    from keepwarm._remote.seal import signer_for, weakness_of

    if weakness := weakness_of(settings()):
        raise output.failure(f"cannot export: {weakness}")
    signer, file = signer_for(settings()), os.path.expanduser(file)
    keys = with_what_they_need(keys_for(choice))
    # Oldest first, so that the order of use is the same after an import.
    entries = [entry for key in reversed(keys) for entry in reversed(key.entries)]
    if not entries:
        raise output.failure(f"there is nothing to export from {settings().dir}")
    with replacing(file) as draft:
        left_out = bundles.write(draft, signer, local_store(), output.tracked(entries, "Exporting"))
    damage = [(entry.record.name, str(cause)) for entry, cause in left_out]
    damage += [(f"key {key.address.key:.12}", str(each)) for key in keys for each in key.damage]
    for name, cause in damage:
        output.say(f"Left out a damaged entry of {name}: {cause}", err=True)
    count, size = len(entries) - len(left_out), os.path.getsize(file)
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
        if is_for_a_package(bundle):
            raise output.failure(
                f"cannot import {file}: it is a package's bundle. Give it to keepwarm.attach()"
            )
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
