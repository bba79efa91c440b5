"""Generated predicates select the rows that Python selects."""

import random
import runpy

import pytest

from keepwarm.sql._body import body_of
from tests.sql import people
from tests.sql.predicates import generate


@pytest.mark.parametrize("route", ["source", "bytecode"])
def test_generated_predicates_select_what_python_selects(connection, route, tmp_path, monkeypatch):
    table, rows = people.create(connection, is_odd=route == "source")
    rng = random.Random(route)
    texts = [generate(rng) for _ in range(120)]
    module = tmp_path / "generated.py"
    lambdas = "".join(f"    lambda p: {text},\n" for text in texts)
    module.write_text(f"predicates = [\n{lambdas}]\n", encoding="utf-8")
    predicates = runpy.run_path(str(module), people.NAMES)["predicates"]
    if route == "bytecode":
        module.unlink()
        monkeypatch.setenv("KEEPWARM_FORCE_DECOMPILE", "1")
    body_of.cache_clear()

    found = [
        people.check(connection, table, rows, text, predicate)
        for text, predicate in zip(texts, predicates, strict=True)
    ]

    assert sum(0 < len(each) < len(rows) for each in found) > len(texts) / 2
