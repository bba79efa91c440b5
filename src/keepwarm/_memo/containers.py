"""Takes rows out of the containers that batches come in, and puts them together again."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

_TABLES = ("pandas", "polars", "pyarrow")
_ARRAYS = ("numpy", "torch", "jaxlib", "jax", "scipy")


def library_of(container: object) -> str | None:
    """ "builtins" for a list or a tuple. None if it has no rows that can be taken."""
    if type(container) in (list, tuple):
        return "builtins"
    libraries = (str(base.__module__).partition(".")[0] for base in type(container).__mro__)
    library = next((each for each in libraries if each in _TABLES + _ARRAYS), None)
    has_rows = len(getattr(container, "shape", "?")) > 0 and (
        library == "scipy" or hasattr(container, "__len__")
    )
    return library if has_rows else None


def length_of(container: Any) -> int:
    return int(container.shape[0]) if library_of(container) == "scipy" else len(container)


def rows_at(container: Any, places: Sequence[int]) -> Any:
    """A new container of the same kind."""
    library = library_of(container)
    if library == "builtins":
        return type(container)(map(container.__getitem__, places))
    if library in ("pandas", "pyarrow"):
        return container.take(places)
    if library == "scipy":
        return container.tocsr()[list(places)].asformat(container.format)
    return container[
        list(places)
        if library in ("polars", "torch")
        else sys.modules["numpy"].asarray(places, int)
    ]


def joined(parts: Sequence[Any]) -> Any:
    """Raises ValueError if they do not fit together."""
    first, library = parts[0], library_of(parts[0])
    if len(parts) == 1:
        return first
    if len({_layout(each) for each in parts}) > 1:
        raise ValueError("their types, columns or shapes differ")
    if library == "builtins":
        return type(first)(chain.from_iterable(parts))
    if library == "scipy":
        return sys.modules["scipy.sparse"].vstack(parts, format=first.format)
    if library == "pyarrow":
        arrow = sys.modules["pyarrow"]
        return (arrow.concat_tables if hasattr(first, "schema") else arrow.concat_arrays)(parts)
    if library == "pandas" and not hasattr(first, "iloc"):  # An index.
        return first.append(list(parts[1:]))
    module = sys.modules["jax.numpy" if library in ("jax", "jaxlib") else str(library)]
    return (module.concatenate if library == "numpy" else module.concat)(list(parts))


def _layout(container: Any) -> object:
    columns = (
        getattr(container, "columns", ()) if library_of(container) in ("pandas", "polars") else ()
    )
    return type(container), tuple(getattr(container, "shape", ())[1:]), tuple(columns)
