"""Compares compiled functions with their undecorated selves."""

import asyncio
import copy
import warnings
from collections.abc import Awaitable, Generator

import numpy as np


def described(value):
    """Equal only for values of the same types and the same bits."""
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, repr(value.tolist())
    if isinstance(value, list | tuple):
        return type(value), [described(each) for each in value]
    if isinstance(value, dict):
        return type(value), [described(item) for item in value.items()]
    if isinstance(value, BaseException):
        return type(value), str(value), value.__cause__ and described(value.__cause__)
    if isinstance(value, Generator):
        return "generator", [described(each) for each in value]
    if isinstance(value, Awaitable):
        return "coroutine", described(asyncio.run(_awaited(value)))
    return type(value), repr(value)


async def _awaited(value):
    return await value


def outcome(function, make_arguments):
    """The result or the error, and what became of the arguments."""
    arguments = make_arguments() if callable(make_arguments) else copy.deepcopy(make_arguments)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        try:
            result = described(function(*arguments))
        except Exception as error:
            if type(error).__module__.startswith("keepwarm"):
                raise
            result = described(error)
    return result, described(arguments)
