"""Values to bytes and back."""

from keepwarm._codecs.pickles import dump, load

__all__ = ["dump", "load"]
