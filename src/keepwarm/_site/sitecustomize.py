"""Enables keepwarm as Python starts, and then runs the `sitecustomize` that this one hides.

A child may be any Python, with or without keepwarm, so the syntax here is old.
"""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _here]

try:
    import keepwarm
except ImportError:
    pass
else:
    keepwarm.enable()

_this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # type: ignore[import-not-found]  # noqa: F401
except ImportError as _error:
    sys.modules["sitecustomize"] = _this
    if getattr(_error, "name", "sitecustomize") != "sitecustomize":
        raise
