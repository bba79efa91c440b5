"""Rules for SciPy's sparse arrays, less the flags that they work out and keep as they are used."""

from __future__ import annotations

from typing import Any

from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.rules.attributes import with_added


def _compressed(matrix: Any, walk: BaseWalk) -> object:
    stand_in = type(matrix), matrix.shape, matrix.data, matrix.indices, matrix.indptr
    return with_added(stand_in, matrix, walk)


def _coordinates(matrix: Any, walk: BaseWalk) -> object:
    where = matrix.coords if hasattr(matrix, "coords") else (matrix.row, matrix.col)
    return with_added((type(matrix), matrix.shape, matrix.data, where), matrix, walk)


RULES: dict[type | str, Rule] = {
    "scipy.sparse._compressed._cs_matrix": _compressed,
    "scipy.sparse._coo._coo_base": _coordinates,
}
