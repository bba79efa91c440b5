"""All that this back end uses of JAX's private API. Touch nothing here unless `KNOWN` is true."""

import jax

_VERSIONS = ("0.10", "0.11", "0.12")

KNOWN = ".".join(jax.__version__.split(".")[:2]) in _VERSIONS

if KNOWN:
    try:
        from keepwarm.jax._internals import compiling, dispatch, jaxprs, tracing
    except (
        AttributeError,
        ImportError,
        KeyError,
        TypeError,
    ):  # A patch release may move things too.
        KNOWN = False

__all__ = ["KNOWN", "compiling", "dispatch", "jaxprs", "tracing"]
