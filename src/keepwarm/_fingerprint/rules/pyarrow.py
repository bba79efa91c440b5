"""Rules for Arrow: its own stream format, hashed as it is written, whatever the chunks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow as pa  # type: ignore[import-untyped]

from keepwarm._fingerprint.parts import HashingSink
from keepwarm._fingerprint.rules import Rule

if TYPE_CHECKING:
    from keepwarm._fingerprint.walk import Walk


def _digest(table: Any) -> bytes:
    sink = HashingSink()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table.unify_dictionaries().combine_chunks())
    return sink.digest()


def _column(array: Any, walk: Walk) -> object:
    return type(array), _digest(pa.table([array], names=[""]))


RULES: dict[type | str, Rule] = {
    pa.Array: _column,
    pa.ChunkedArray: _column,
    pa.RecordBatch: lambda batch, walk: (type(batch), _digest(pa.Table.from_batches([batch]))),
    pa.Table: lambda table, walk: (type(table), _digest(table)),
}
