"""What a call may do unseen where there is no recorder, judged by the code that it can reach.

Version 0.1 had none, so the same test decides which of its results can still be trusted.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from weakref import WeakKeyDictionary

from keepwarm._fingerprint import Walk
from keepwarm._fingerprint.packages import Distribution, distribution_named
from keepwarm._observe import files, libraries
from keepwarm._observe.housekeeping import words
from keepwarm._observe.policy import ReadPolicy
from keepwarm._observe.reach import ReachableCode

# Their native code opens no data files, or only through Python.
_READ_THROUGH_PYTHON = words(
    "blake3 cffi cftime charset_normalizer contourpy coverage cython fonttools jax jaxlib "
    "kiwisolver llvmlite markupsafe matplotlib ml_dtypes msgpack numba numexpr numpy optree "
    "pandas pillow psutil pydantic_core pyerfa pyyaml regex rpds_py scipy simplejson sklearn "
    "statsmodels torch tornado wrapt xxhash"
)
_SEEN_BY_VERSION_0_1 = frozenset({"h5py", "polars", "polars_runtime_32", "pyarrow"})
# pandas and xarray load these by themselves.
_ENGINES = {
    "pyarrow": words("read_feather read_orc read_parquet to_feather to_orc to_parquet"),
    "HDF5": words(
        "HDFStore load_dataset open_dataarray open_dataset open_mfdataset read_hdf to_hdf to_netcdf"
    ),
}
_NATIVE_IN_TORCH = frozenset({"save", "from_file", "jit"})
_BY_MODULE = {
    "network": "aiohttp boto3 botocore fsspec ftplib grpc http httpx huggingface_hub psycopg "
    "psycopg2 pymongo pymysql redis requests socket sqlalchemy urllib.request urllib3",
    "subprocess": "concurrent.futures.process distributed loky multiprocessing ray subprocess",
    "randomness": "secrets uuid",
    "stdin": "fileinput getpass",
}
_BY_NAME = {
    "network": "urlopen urlretrieve",
    "subprocess": "Parallel ProcessPoolExecutor fork popen posix_spawn system",
    "randomness": "SystemRandom manual_seed rand_like randn randperm urandom",
    "stdin": "stdin",
}
_SQL_CLOCK = re.compile(r"\bcurrent_(date|time)|\b(now|today)\(\)|'now'", re.IGNORECASE)
_SQL_RANDOM = re.compile(r"\b(random|uuid|gen_random_uuid)\(\)", re.IGNORECASE)
_doubts: WeakKeyDictionary[Walk, dict[str, str]] = WeakKeyDictionary()


def _native_readers(reach: ReachableCode) -> Iterator[str]:
    for name, uses in _ENGINES.items():
        if not uses.isdisjoint(reach.names):
            yield name
    # pandas keeps texts in Arrow's arrays, and those read nothing.
    as_values = set() if reach.imports("pyarrow") else {"pyarrow"}
    for name in sorted(reach.packages - _READ_THROUGH_PYTHON - as_values):
        package = distribution_named(name)
        if isinstance(package, Distribution) and re.search(
            rb"\.(so|pyd|dylib),", package.read("RECORD")
        ):
            yield name
    if "torch" in reach.packages and not _NATIVE_IN_TORCH.isdisjoint(reach.names):
        yield "torch"
    yield from sorted(reach.modules & {"cffi", "ctypes"})
    yield from reach.extensions()


def facts_of_reach(reach: ReachableCode, has_recorder: bool) -> Iterator[tuple[str, str]]:
    # A database's own functions run with no Python frame to judge them by.
    queries = [
        text for text in reach.texts if re.search(r"\b(select|insert)\b", text, re.IGNORECASE)
    ]
    if any(map(_SQL_CLOCK.search, queries)):
        yield "unchecked clock", "\thas a query that reads the time of day"
    if any(_SQL_RANDOM.search(query) for query in queries) and "setseed" not in "".join(queries):
        yield "unchecked randomness", "\thas a query that draws random numbers"
    if has_recorder:
        return
    from keepwarm._observe import clock

    yield from clock.facts_of_code(reach)
    if not {"fromtimestamp", "localtime", "mktime", "astimezone", "timestamp"}.isdisjoint(
        reach.names
    ):
        yield "variable TZ", ""
    if reader := next(_native_readers(reach), None):
        yield "unchecked native", f"\tcan reach {reader}, whose reads cannot be watched here"
        # For whoever accepts that: at least the files that it names.
        for each in (*reach.texts, *reach.held()):
            if (
                isinstance(each, str | os.PathLike)
                and files.kind_of(path := os.fsdecode(each)) == files.FILE
            ):
                yield f"file {path}", ""


def _may_draw_unseeded(reach: ReachableCode) -> bool:
    """False only if all that it names of chance are generators of its own, each given a seed."""
    from keepwarm._observe.clock import calls_in

    if "random" not in reach.names and reach.modules.isdisjoint({"random", "numpy.random"}):
        return False
    for spelled, has_arguments in calls_in(reach):
        home, _, name = spelled.rpartition(".")
        if name in ("default_rng", "RandomState", "Random", "SeedSequence", "PCG64", "Generator"):
            if not has_arguments:
                return True
        elif home.rpartition(".")[2] == "random" and not home.startswith("jax"):
            return True
    # As after `from random import choice`.
    methods = (value for _, _, value in reach.bindings if "method" in type(value).__name__)
    owners = {type(getattr(each, "__self__", None)).__name__ for each in methods}
    return not owners.isdisjoint({"Random", "RandomState"})


def _unseen_by_version_0_1(reach: ReachableCode) -> dict[str, str]:
    """By the value for accept=, or by "" where there is none: what the call can reach."""
    from keepwarm._observe.clock import facts_of_code

    found = {}
    for table, spelled in ((_BY_MODULE, reach.modules), (_BY_NAME, reach.names)):
        for what, names in table.items():
            if reached := spelled.intersection(names.split()):
                found[what] = min(reached)
    if any(name == "input" for _, name, _ in reach.bindings):
        found["stdin"] = "input"
    if any("://" in text for text in (*reach.texts, *reach.held()) if type(text) is str):
        found.setdefault("network", "an address")
    if readers := set(_native_readers(reach)) - _SEEN_BY_VERSION_0_1:
        found["native"] = min(readers)
    if _may_draw_unseeded(reach):
        found["randomness"] = "a random generator"
    if not {"now", "time", "today", "strftime", "utcnow"}.isdisjoint(
        reach.names | reach.texts
    ) and any(facts_of_code(reach)):
        found["clock"] = "the clock"
    if reached := reach.names & {"access", "find_spec", "fstat", "scandir"}:
        found[""] = min(reached)
    if "argv" in reach.names and not any(name == "argv" for _, name, _ in reach.bindings):
        found[""] = "sys.argv"
    if any(re.search(r"\*.*/[^*?/]+$", text) for text in reach.texts) and "glob" in reach.names:
        found[""] = "a pattern whose last part is a plain name"
    return found


def doubt_about_old_entry(
    conditions: Mapping[str, str], walk: Walk, policy: ReadPolicy
) -> str | None:
    reach = ReachableCode(walk)
    if (unseen := _doubts.get(walk)) is None:
        unseen = _doubts[walk] = _unseen_by_version_0_1(reach)
    for what, culprit in unseen.items():
        if not what or not policy.accepts(what):
            return f"the entry is from keepwarm 0.1, which could not see what it did with {culprit}"
    for library in reach.libraries_with_settings(libraries.WITH_SETTINGS):
        if libraries.settings_of(library):
            return f"the entry is from keepwarm 0.1, which did not record the settings of {library}"
    if any(fact.startswith("made ") and state == files.FILE for fact, state in conditions.items()):
        return "the entry is from keepwarm 0.1, which did not record what it appended"
    return None
