"""Run where examples/geo is installed: its first use builds nothing and loads no compiler."""

import os
import shutil
import sys

import geo
import numpy as np

import keepwarm

assert "site-packages" in geo.__file__ and not shutil.which("cc")
route = np.array([[0.0, 0.0], [0.0, 90.0], [90.0, 90.0]])
assert round(geo.route_length(route)) == 20015
assert round(geo.haversine(0.0, 0.0, 0.0, 1.0)) == 111
assert keepwarm.stats()[:2] == (2, 0)
assert "numba" not in sys.modules
assert not os.path.exists(os.environ["KEEPWARM_DIR"])
