"""Rules for Arrow: its own stream format, hashed as it is written, whatever the chunks."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.parts import HashingSink


def _compact(column: Any) -> Any:
    """One array with no bytes beyond its own: the stream pads a slice with its neighbours."""
    if column.num_chunks == 1 and column.nbytes == column.get_total_buffer_size():
        return column
    try:
        return pa.concat_arrays(column.chunks)
    except (pa.ArrowInvalid, pa.ArrowCapacityError, pa.ArrowNotImplementedError):
        return column  # Empty, or too long for one array. The layout counts then.


def _digest(table: Any) -> bytes:
    sink = HashingSink()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(pa.table(list(map(_compact, table.columns)), schema=table.schema))
    return sink.digest() + b"%d" % table.num_rows


def _column(array: Any, walk: BaseWalk) -> object:
    return type(array), _digest(pa.table([array], names=[""]))


RULES: dict[type | str, Rule] = {
    pa.Array: _column,
    pa.ChunkedArray: _column,
    pa.RecordBatch: lambda batch, walk: (type(batch), _digest(pa.Table.from_batches([batch]))),
    pa.Table: lambda table, walk: (type(table), _digest(table)),
}
