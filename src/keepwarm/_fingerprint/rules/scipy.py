"""Rules for SciPy's sparse arrays, less the flags that they work out and keep as they are used."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from keepwarm._fingerprint.rules import Rule

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk


def _compressed(matrix: Any, walk: Walk) -> object:
    return type(matrix), matrix.shape, matrix.data, matrix.indices, matrix.indptr


def _coordinates(matrix: Any, walk: Walk) -> object:
    where = matrix.coords if hasattr(matrix, "coords") else (matrix.row, matrix.col)
    return type(matrix), matrix.shape, matrix.data, where


RULES: dict[type | str, Rule] = {
    "scipy.sparse._compressed._cs_matrix": _compressed,
    "scipy.sparse._coo._coo_base": _coordinates,
}
