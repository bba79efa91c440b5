"""Libraries whose native code opens files, but only after their Python code has seen the name."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any

Event = tuple[Any, ...]
"""An observer's method, and its arguments."""
Reader = Callable[[Sequence[Any], Mapping[str, Any]], Iterator[Event]]

_HDF5_FLAGS = {"r": os.O_RDONLY, "r+": os.O_RDWR, "a": os.O_RDWR | os.O_CREAT}
_EXPANDERS = ("pandas", "polars", "pyarrow")
_WRITERS = ("sink_", "to_feather", "to_orc", "to_parquet", "write_")
_READERS = ("dataset", "read_", "scan_")


def _is_local(path: object) -> bool:
    return isinstance(path, str | bytes | os.PathLike) and "://" not in os.fsdecode(path)


def _hdf5(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[Event]:
    given = dict(zip(("name", "mode"), args, strict=False), **kwargs)
    if _is_local(path := given.get("name")):
        yield "opened", path, None, _HDF5_FLAGS.get(str(given.get("mode", "r")), os.O_WRONLY)


def _parquet_reader(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[Event]:
    source: Any = args[0] if args else kwargs.get("source", kwargs.get("path_or_paths"))
    if type(kwargs.get("filesystem")).__name__ in ("NoneType", "LocalFileSystem"):
        for path in filter(_is_local, source if isinstance(source, list) else [source]):
            yield "read_whole", path


def _parquet_writer(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Iterator[Event]:
    if _is_local(path := args[0] if args else kwargs.get("where")):
        yield "opened", path, None, os.O_WRONLY


def on_expanding(frame: FrameType | None, path: object) -> Iterator[Event]:
    """These libraries pass each path through `expanduser`. The stack tells what it is for."""
    asker, functions = _library_of(frame), []
    while frame and _library_of(frame) in _EXPANDERS:
        functions.append(frame.f_code.co_name)
        frame = frame.f_back
    if not functions or not _is_local(path):
        return
    if any(name.startswith(_WRITERS) for name in functions):
        yield "opened", path, None, os.O_WRONLY
    elif asker == "pandas":
        return  # It opens the rest in Python, or hands them to Arrow.
    elif any(name.startswith(_READERS) for name in functions):
        yield "read_whole", path
    else:
        yield "examined", path


def _library_of(frame: FrameType | None) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0] if frame else ""


CONSTRUCTORS: dict[tuple[str, str], Reader] = {
    ("h5py._hl.files", "File"): _hdf5,
    ("pyarrow.parquet.core", "ParquetDataset"): _parquet_reader,
    ("pyarrow.parquet.core", "ParquetFile"): _parquet_reader,
    ("pyarrow.parquet.core", "ParquetWriter"): _parquet_writer,
}
MODULES = frozenset({*_EXPANDERS, *(module for module, _ in CONSTRUCTORS)})
