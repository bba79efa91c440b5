"""What the commands for signed bundles and for packages' bundles share."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from keepwarm._cli import output
from keepwarm._cli.choosing import local_store
from keepwarm._shipping.bundle import FAMILY
from keepwarm._store import catalog
from keepwarm._store.catalog import Choice, Key
from keepwarm._store.record import NEEDS


def with_what_they_need(keys: list[Key]) -> list[Key]:
    records = [entry.record for key in keys for entry in key.entries]
    needed = {Choice((r.conditions[NEEDS],), r.backend) for r in records if NEEDS in r.conditions}
    more = [key for choice in needed for key in catalog.keys(local_store(), choice)]
    return list({key.address: key for key in more + keys}.values())


def is_for_a_package(file: BinaryIO) -> bool:
    start = file.read(len(FAMILY))
    file.seek(0)
    return start == FAMILY


def _obstacle_to_writing(path: str) -> str:
    from keepwarm._remote.bundles import is_bundle

    if not os.path.isdir(parent := os.path.dirname(path)):
        return f"there is no folder {parent}"
    if not os.path.exists(path):
        return ""
    if not os.path.isfile(path):
        return "it is not a regular file"
    with open(path, "rb") as file:
        may_replace = is_for_a_package(file) or is_bundle(file) or not os.path.getsize(path)
    return "" if may_replace else "it exists and is not a bundle. The first argument is the file"


@contextmanager
def replacing(file: str) -> Iterator[BinaryIO]:
    """A new bundle, which takes the place of the file once it is whole."""
    import tempfile

    target = os.path.realpath(file)
    if obstacle := _obstacle_to_writing(target):
        raise output.failure(f"cannot write {file}: {obstacle}")
    with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as folder:
        with open(draft := os.path.join(folder, "bundle"), "wb") as bundle:
            yield bundle
        os.replace(draft, target)
