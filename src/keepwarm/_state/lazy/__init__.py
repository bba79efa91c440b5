"""Lazy state: a model behind `if _model is None`, a dict of earlier answers, an lru_cache.

It keeps the key that it had while empty, so a warm process and a fresh one agree on keys. That
takes a proof in four parts:

- `idioms`: code fills it only when it is empty, from nothing but its lookup key and keyed state.
- `uses`: no code can tell whether it was filled already.
- `probes` and `loads`: a watched call filled it, so what was read for it is known.
- `checks`: it still is as it was filled, and the same code would fill it in the same way.

Without the proof it counts by its content, and filling it is a change like any other.
"""
