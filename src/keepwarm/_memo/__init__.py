"""Results on disk that follow code, data files and the environment."""

from keepwarm._memo.decorator import memoize
from keepwarm._memo.memory import Memory

__all__ = ["Memory", "memoize"]
