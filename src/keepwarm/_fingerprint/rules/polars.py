"""Rules for Polars, which need no Arrow package."""

from __future__ import annotations

from typing import Any

import polars as pl

from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.parts import HashingSink
from keepwarm._fingerprint.rules.attributes import with_added
from keepwarm._fingerprint.rules.standard import by_reduction


def _series(series: Any, walk: BaseWalk) -> object:
    label = (type(series), series.name, repr(series.dtype))
    if series.dtype == pl.Object:
        return label, series.to_list()
    if series.dtype == pl.Categorical:  # Its codes depend on what the process has seen before.
        series = series.cast(pl.String)
    sink: Any = HashingSink()
    # A slice of a bitmap is written with its neighbours, so bitmaps are spelled out.
    for part in (series.is_null(), series.drop_nulls()) if series.null_count() else (series,):
        frame = (part.cast(pl.UInt8) if part.dtype == pl.Boolean else part).rechunk().to_frame()
        # The oldest format has one layout for equal strings.
        frame.write_ipc_stream(sink, compat_level=pl.CompatLevel.oldest())
    return with_added((label, sink.digest()), series, walk)


def _frame(frame: Any, walk: BaseWalk) -> object:
    return with_added((type(frame), frame.height, frame.get_columns()), frame, walk)


def _lazy_frame(frame: Any, walk: BaseWalk) -> object:
    if "SCAN" in frame.explain(optimized=False):
        raise TypeError("it scans data that keepwarm cannot see; pass the path, or collect it")
    return by_reduction(frame, walk)


RULES: dict[type | str, Rule] = {
    pl.DataFrame: _frame,
    pl.LazyFrame: _lazy_frame,
    pl.Series: _series,
}
