"""Its results, as version 0.1 stored them under Python 3.11.7, are in the bundle beside it.

It prints the names of the functions whose calls hit.
"""

import collections
import dataclasses
import datetime
import decimal
import enum
import functools
import io
import json
import logging
import math
import os
import pathlib
import re
import threading
import warnings

import keepwarm
from keepwarm import memoize

RATE, CALLS, MODEL, FIRST, WIDTH = 3, 0, None, None, 0
SQUARES, SEEN, RESULTS = {}, {}, []
LOG, LOCK = logging.getLogger("program"), threading.Lock()
Point = collections.namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass
class Row:
    n: int
    name: str = "row"

    @functools.cached_property
    def double(self):
        return 2 * self.n


class Bag(collections.Counter):
    pass


@functools.cache
def price(x):
    return x * RATE


def model():
    global MODEL
    if MODEL is None:
        MODEL = {"weight": RATE}
    return MODEL


def square(x):
    if x not in SQUARES:
        SQUARES[x] = x * x
    return SQUARES[x]


@memoize
def right_globals(x):
    with LOCK:
        LOG.debug("called")
    return json.dumps(math.floor(math.pi * x * RATE))


@memoize
def right_values(*values):
    return len(values)


@memoize
def right_many_rows(rows):
    return sum(row.n for row in rows)


@memoize
def right_counter(x):
    global CALLS
    CALLS += 1
    return x


@memoize
def right_lazy_state(row):
    return model()["weight"] + square(row.n) + price(row.n) + row.double


@memoize
def right_docstring():
    return model.__doc__, Row.__doc__


@memoize
def right_local_dict(x):
    found = {}
    found[x] = RATE
    return found


@memoize(version=1)
def right_as_versioned(x):
    RESULTS.append(x)
    return x


@memoize
def wrong_list(x):
    RESULTS.append(x)


@memoize
def wrong_global(x):
    global WIDTH
    WIDTH = x


@memoize
def wrong_dict(x):
    SEEN[x] = 1
    return len(SEEN)


@memoize
def wrong_first(x):
    global FIRST
    if FIRST is None:
        FIRST = x
    return FIRST


@memoize
def wrong_environment(x):
    os.environ["PROGRAM_X"] = str(x)


@memoize
def wrong_copy(rows):
    return rows[0]


@memoize
def wrong_attributes(x):
    bag = Bag()
    bag.x = x
    return bag


VALUES = (
    *(Point(1, 2), Row(1), Colour.RED, datetime.date(2020, 1, 1), decimal.Decimal("1.5")),
    *(pathlib.PurePosixPath("a"), re.compile("a"), collections.Counter("ab"), io.BytesIO(b"a")),
    *({"a": [1, {2}]}, collections.OrderedDict(a=1), lambda: RATE),
)
GIVEN = {
    "right_values": VALUES,
    "right_many_rows": ([Row(n) for n in range(1000)],),
    "right_lazy_state": (Row(2),),
    "right_docstring": (),
    "wrong_copy": ([Row(1)],),
}
warnings.simplefilter("ignore")
for name in [each for each in globals() if each.startswith(("right_", "wrong_"))]:
    before = keepwarm.stats().hits
    globals()[name](*GIVEN.get(name, (2,)))
    if keepwarm.stats().hits > before:
        print(name)
