"""Its results, as version 0.1 stored them under Python 3.11.7, are in the bundle beside it.

It prints the names of the functions whose calls would hit, and with an argument it makes the calls.
"""

import datetime
import glob
import os
import pathlib
import random
import subprocess
import sys
import time
import urllib.request
import warnings

from keepwarm import memoize

pathlib.Path("data").mkdir(exist_ok=True)
pathlib.Path("data/a.txt").write_text("1")


@memoize
def right_file():
    return pathlib.Path("data/a.txt").read_text(), glob.glob("data/*.txt"), os.getenv("RATE")


@memoize
def right_timed():
    started = time.time()
    print(time.time() - started, file=sys.stderr)


@memoize
def right_seeded():
    return random.Random(1).random()


@memoize(version=1)
def right_versioned():
    return subprocess.check_output(["cat", "data/a.txt"])


@memoize(ttl=1e10)
def right_with_ttl():
    return time.time()


@memoize
def wrong_clock():
    return datetime.datetime.now()


@memoize
def wrong_draw():
    return random.random()


@memoize
def wrong_program():
    return subprocess.check_output(["cat", "data/a.txt"])


@memoize
def wrong_download(address=None):
    return address and urllib.request.urlopen(address).read()


@memoize
def wrong_sizes():
    return [each.stat().st_size for each in os.scandir("data")]


warnings.simplefilter("ignore")
for name in [each for each in globals() if each.startswith(("right_", "wrong_"))]:
    if sys.argv[1:]:
        globals()[name]()
    elif globals()[name].is_cached():
        print(name)
