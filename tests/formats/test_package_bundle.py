"""A bundle that a package has shipped stays readable."""

import io
from pathlib import Path

from keepwarm._shipping.bundle import Bundle, write
from keepwarm._store import Address, Record

FIXTURE = Path(__file__).with_name("package_bundles") / "01.bundle"
ADDRESS = Address("a" * 32, "b" * 64)
RECORD = Record(
    "numba", "geo.área", 0.0, 0.0, {"processor": "0f"}, {"processor": "baseline"}, {"scipy": True}
)
SEGMENTS = [b"header", b"", bytes(range(256)), b"header"]


def test_format_01_is_read_whole():
    bundle = Bundle(str(FIXTURE))
    (entry,) = bundle.entries(ADDRESS)
    assert (list(bundle.addresses()), entry.record) == ([ADDRESS], RECORD)
    assert bundle.read(entry) == SEGMENTS


def test_format_01_is_what_is_written():
    write(file := io.BytesIO(), io.BytesIO(), [(ADDRESS, RECORD, SEGMENTS)])
    assert file.getvalue() == FIXTURE.read_bytes()
