"""The static libraries that NumPy ships, for C code that draws its random numbers."""

from pathlib import Path

import numpy as np

_CORE = Path(np.get_include()).parent
RANDOM_LIBRARIES = (_CORE.parent / "random/lib/libnpyrandom.a", _CORE / "lib/libnpymath.a")
