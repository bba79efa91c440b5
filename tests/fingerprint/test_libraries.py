"""Each table lists expressions that must all have different keys, and the same ones when rerun."""

import sys

import pytest

from keepwarm import KeepwarmWarning, UncacheableError, fingerprint, memoize
from keepwarm._codecs import dump, load
from keepwarm._fingerprint import Walk

STANDARD = """
import collections, dataclasses, datetime as dt, decimal, enum, fractions, pathlib, typing, uuid
import argparse, zoneinfo
import numpy as np
T = typing.TypeVar("T")
@dataclasses.dataclass(frozen=True, slots=True)
class P(typing.Generic[T]):
    x: typing.Literal[1, 2] | None
    y: list[T] = dataclasses.field(default_factory=list)
class F(enum.Flag):
    A = 1
    B = 2
---
P(1); P(2); P(1, [1]); F.A; F.A | F.B; decimal.Decimal("1.0"); decimal.Decimal("1.00")
fractions.Fraction(1, 3); uuid.UUID(int=1); pathlib.Path("a"); pathlib.PurePosixPath("a"); "a"
dt.date(2020, 1, 1); dt.datetime(2020, 1, 1); dt.datetime(2020, 1, 1, fold=1); dt.timedelta(1)
dt.datetime(2020, 1, 1, tzinfo=dt.UTC)
dt.datetime(2020, 1, 1, tzinfo=zoneinfo.ZoneInfo("Asia/Tokyo"))
collections.OrderedDict(a=1); collections.Counter(a=1); collections.deque([1], 2)
argparse.Namespace(a=1)
np.array([(1, 2.0)], "i4,f8"); np.array([(1, 3.0)], "i4,f8"); np.array([[1], "a"], object)
np.array(["a"], "T"); np.array(["b"], "T"); np.array([1], "M8[s]"); np.array([1], "M8[ms]")
"""
PANDAS = """
import numpy as np, pandas as pd
S, D = pd.Series, pd.DataFrame
---
S([1, 2]); S([1, 3]); S([1, 2], name="a"); S([1, 2], index=[1, 2]); S([1.0, 2.0]); D({0: [1, 2]})
S([1, None], dtype="Int64"); S([1, 0], dtype="Int64"); S([True, None], dtype="boolean")
S(["a", "b"]); S(["ab", ""]); S(["a", None]); S(["a", "b"], dtype=pd.StringDtype("python"))
S([1, "1"]); S(["1", 1])
S(["a", "b"], dtype="category"); S(["b", "a"], dtype="category"); S(pd.arrays.SparseArray([0, 1]))
S(pd.arrays.SparseArray([1, 0])); pd.cut(S([1, 2]), 2); pd.interval_range(0, 2)
pd.interval_range(0, 2, closed="left")
pd.date_range("2020", periods=2); pd.date_range("2020", periods=2, tz="UTC")
pd.DatetimeIndex(pd.date_range("2020", periods=2), freq=None)
pd.period_range("2020", periods=2, freq="M"); pd.period_range("2020", periods=2, freq="D")
S(pd.to_timedelta([1, 2]))
pd.MultiIndex.from_tuples([(1, "a")]); pd.MultiIndex.from_tuples([(1, "a")], names=["x", "y"])
D({0: [1, 2]}).rename_axis("i"); D({0: [1, 2]}).rename_axis(columns="i")
D([[1, 2]], columns=["a", "a"])
pd.Timestamp("2020"); pd.NA; pd.NaT; D({"a": [1, 1], "b": [1, 2]}).groupby("a")
"""
POLARS = """
import polars as pl
S = pl.Series
---
S([1, 2]); S([1, None]); S("a", [1, 2]); S([1, 2], dtype=pl.Int8); S([1, 2]).to_frame()
S([[1], [2]])
S(["a", "b"]); S(["a", "b"], dtype=pl.Categorical); S(["b", "a"], dtype=pl.Categorical)
S([{"a": 1}])
S(["a"], dtype=pl.Enum(["a", "b"])); S(["a"], dtype=pl.Enum(["b", "a"])); S([1, 2], dtype=pl.Object)
pl.col("a") + 1; pl.col("a") + 2; pl.LazyFrame({"a": [1]}); pl.LazyFrame({"a": [2]})
"""
ARROW = """
import pyarrow as pa
---
pa.array([1, 2]); pa.array([1, 2, 3])[1:]; pa.array([1, None]); pa.array([1, 2], pa.int8())
pa.array([[1], [2]])
pa.array(["a", "b"]).dictionary_encode(); pa.array(["a", "c"]).dictionary_encode()
pa.chunked_array([[1], [2]])
pa.table({"a": [1]}); pa.table({"b": [1]}); pa.table({"a": [1]}, metadata={"k": "v"})
pa.record_batch({"a": [1]})
"""
SPARSE = """
from scipy import sparse as s
---
s.csr_array([[0, 1]]); s.csr_array([[1, 0]]); s.csr_matrix([[0, 1]]); s.csc_array([[0, 1]])
s.csr_array([[0, 1, 0]])
s.coo_array([[0, 1]]); s.coo_array([[1, 0]]); s.dok_array([[0, 1]]); s.dok_array([[0, 2]])
s.lil_array([[0, 1]]); s.dia_array([[0, 1]])
"""
TORCH = """
import torch
t = torch.tensor
def net(seed):
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
def trained():
    (model := net(0))(t([1.0, 2])).sum().backward()
    return model
---
t([1.0, 2]); t([1.0, 3]); t([[1.0, 2]]); t([1.0, 2]).bfloat16(); t([1.0, 2]).requires_grad_()
t([1, 2]); t(1); t([])
t([1.0, 2]).to_sparse(); t([1j]); t([1j]).conj(); t([[1, 2], [3, 4]]); t([[1, 2], [3, 4]]).T
torch.float16
trained()
net(0); net(1); net(0).eval(); torch.Generator().manual_seed(0); torch.Generator().manual_seed(1)
"""
SKLEARN = """
from sklearn import ensemble, linear_model as lm, neighbors, pipeline, preprocessing as pp
X = [[0], [1], [2], [3]]
---
lm.Ridge(); lm.Ridge(2); lm.Ridge().fit(X, [0, 1, 2, 3]); lm.Ridge().fit(X, [0, 1, 2, 4])
pipeline.make_pipeline(pp.StandardScaler(), lm.Ridge()); pp.FunctionTransformer(lambda x: x + 1)
pp.FunctionTransformer(lambda x: x + 2)
ensemble.RandomForestRegressor(2, random_state=0).fit(X, [0, 1, 2, 3])
neighbors.KNeighborsRegressor(1).fit(X, [0, 1, 2, 3])
"""
ATTRS = """
import attrs
def make(k):
    @attrs.frozen
    class A:
        x: int = attrs.field(validator=attrs.validators.gt(0), converter=lambda v: v * k)
        y: list = attrs.Factory(list)
    return A
---
make(1)(1); make(1)(2); make(2)(1); make(1)(1, [1])
"""
PYDANTIC = """
import pydantic
def make(k, limit=0):
    class Inner(pydantic.BaseModel):
        z: int = pydantic.Field(1, gt=limit)
    class M(pydantic.BaseModel):
        x: int
        inner: list[Inner] = [Inner()]
        _hidden: int = 0
        @pydantic.field_validator("x")
        @classmethod
        def scale(cls, v):
            return v * k
    return M
---
make(1)(x=1); make(1)(x=2); make(2)(x=1); make(1, -1)(x=1); make(1)(x=1, inner=[])
"""
TABLES = {
    "numpy": STANDARD,
    "pandas": PANDAS,
    "polars": POLARS,
    "pyarrow": ARROW,
    "scipy": SPARSE,
    "torch": TORCH,
    "sklearn": SKLEARN,
    "attrs": ATTRS,
    "pydantic": PYDANTIC,
}


def expressions_of(library):
    return TABLES[library].split("---\n")[1].replace("; ", "\n").splitlines()


def values_of(library):
    pytest.importorskip(library)
    namespace = {"__name__": "__main__"}
    exec(TABLES[library].split("---")[0], namespace)
    return {each: eval(each, namespace) for each in expressions_of(library)}


@pytest.mark.parametrize("library", TABLES)
def test_keys_differ_with_meaning_and_not_with_use(library):
    values = values_of(library)
    keys = {text: fingerprint(value) for text, value in values.items()}
    assert list({key: text for text, key in keys.items()}.values()) == list(keys)
    for text, value in values_of(library).items():
        repr(value)
        assert fingerprint(value) == keys[text], text


@pytest.mark.parametrize("library", TABLES)
def test_a_result_has_one_key_whether_it_was_computed_or_loaded(library):
    """Otherwise the next step of a pipeline would miss in its second run."""
    for text, value in values_of(library).items():
        if "pl.Object" not in text:  # Polars cannot pickle these.
            walk = Walk()
            walk.add("value", value)
            loaded = load(dump(value, walk.name_of), walk.objects.get)
            assert fingerprint(loaded) == fingerprint(value), text


def test_keys_are_the_same_in_another_process(project):
    libraries = [name for name in ("numpy", "pandas", "attrs", "pydantic") if name in sys.modules]
    setup = "\n".join(
        TABLES[name].split("---")[0] + f"show([{', '.join(expressions_of(name))}])"
        for name in libraries
    )
    project.write(
        "main.py",
        "import keepwarm\nshow = lambda x: print(*map(keepwarm.fingerprint, x))\n" + setup,
    )
    assert project.output(PYTHONHASHSEED=1) == project.output(PYTHONHASHSEED=2)


SAME = [
    ("pandas", "S([1, None], dtype='Int64')", "S([1, 7], dtype='Int64').mask([False, True])"),
    (
        "pandas",
        "D({'a': [1, 3], 'b': [2, 4]})",
        "D(np.array([[1, 2], [3, 4]]), columns=['a', 'b'])",
    ),
    ("pandas", "S(['b', 'c'])", "S(['a', 'b', 'c', 'd'])[1:3].reset_index(drop=True)"),
    ("pyarrow", "pa.chunked_array([[1], [2]])", "pa.chunked_array([[0, 1, 2, 3]])[1:3]"),
    ("pyarrow", "pa.array(['b', None])", "pa.array(['a', 'b', None, 'c'])[1:3]"),
    ("polars", "S(['b' * 20, None])", "pl.concat([S(['a' * 20, 'b' * 20]), S([None, 'c'])])[1:3]"),
    ("torch", "t([2, 3])", "t([1, 2, 3, 4])[1:3]"),
]


@pytest.mark.parametrize(("library", "one", "other"), SAME)
def test_how_a_value_was_built_does_not_count(library, one, other):
    pytest.importorskip(library)
    namespace = {}
    exec(TABLES[library].split("---")[0], namespace)
    assert fingerprint(eval(one, namespace)) == fingerprint(eval(other, namespace))


def test_a_lazy_scan_has_no_key(tmp_path):
    pl = pytest.importorskip("polars")
    (tmp_path / "a.csv").write_text("a\n1")
    with pytest.raises(UncacheableError, match="pass the path"):
        fingerprint(pl.scan_csv(tmp_path / "a.csv"))


def test_a_result_in_an_autograd_graph_is_not_stored():
    torch = pytest.importorskip("torch")
    weight = torch.ones(2, requires_grad=True)
    with pytest.warns(KeepwarmWarning, match="autograd"):
        assert memoize(lambda w: w * 2)(weight).grad_fn
    detached = memoize(lambda w: w.detach() * 2)
    assert detached(weight).tolist() == detached(weight).tolist() == [2, 2]
    assert detached.is_cached(weight)
