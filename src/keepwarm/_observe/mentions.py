"""Native code opens files unseen. So text that a call holds counts if it names data."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator

from keepwarm._observe import files

_MOST_ROOTS = 8
_MOST_NAMES = 500
# A missing file is recorded only if the text is surely a path, as records hold no values.
_DATA_SUFFIXES = frozenset(
    {".arrow", ".csv", ".db", ".feather", ".h5", ".hdf5", ".nc", ".parquet", ".sqlite", ".zarr"}
)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def _is_too_broad(folder: str) -> bool:
    """Whether a folder holds a project, code or everybody's files, and so is no data set."""
    folder = os.path.realpath(folder)
    shared = ("/tmp", "/var/tmp", os.environ.get("TMPDIR", "/tmp"), os.path.expanduser("~"))
    return os.path.isfile(os.path.join(folder, "__init__.py")) or any(
        is_within(os.path.realpath(other), folder) for other in (os.curdir, *shared, *sys.path)
    )


def _is_loaded_source(path: str) -> bool:
    return path.endswith(".py") and any(
        vars(module).get("__file__") == path
        for module in list(sys.modules.values())
        if type(module) is type(sys)
    )


def candidates(mentions: Iterable[str | os.PathLike[str]]) -> Iterator[tuple[str, str]]:
    """Each path that the texts may stand for, and what is there.

    That is a kind of file, a "pattern", or a "name" that matters only if the call writes it.
    """
    roots: list[str] = []
    unplaced: list[str] = []
    for mention in mentions:
        text = os.fspath(mention)
        path = text.removeprefix("file://").removeprefix("sqlite:///")
        path = os.path.expanduser(path) if path.startswith("~/") else path
        kind = files.kind_of(path)
        is_data = files.suffix_of(path) in _DATA_SUFFIXES and "://" not in path
        if kind == files.FILE and _is_loaded_source(path):
            roots.append(os.path.dirname(path))
        elif kind == files.FOLDER and _is_too_broad(path):
            roots += [path] * (os.path.isabs(path) and path != os.sep)
        elif kind in (files.FILE, files.FOLDER):
            roots += [path] * (kind == files.FOLDER)
            yield path, kind
        elif kind == files.ABSENT and path:
            unplaced.append(path)
            if is_data and "*" in path:
                yield path, "pattern"
            elif is_data or text is not mention:
                yield path, kind
            elif files.suffix_of(path):
                yield path, "name"
    # ROOT / "data.h5": neither names the data alone.
    for root in list(dict.fromkeys(roots))[:_MOST_ROOTS]:
        for name in unplaced[:_MOST_NAMES]:
            kind = files.kind_of(path := os.path.join(root, name.lstrip(os.sep)))
            if kind == files.FILE or (kind == files.FOLDER and not _is_too_broad(path)):
                yield path, kind
            elif kind == files.ABSENT and files.suffix_of(name):
                yield path, "name"
