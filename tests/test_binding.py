"""The one binder agrees with Python's own, for every shape of a function and of a call."""

import inspect
import itertools

import pytest

from keepwarm._binding import argument_places, forwarder

HEADERS = ["", "a", "a, b=5", "a, /, b", "a=4, *rest", "a, *, b=5, c", "a, /, *rest, b=5, **more"]
KEYWORDS = [(), ("a",), ("b",), ("c", "b"), ("b", "a"), ("other",)]


@pytest.mark.parametrize("header", HEADERS)
def test_values_places_and_errors_are_pythons(header):
    function = eval(f"lambda {header}: dict(locals())")
    names = function.__code__.co_varnames
    for count, keywords in itertools.product(range(4), KEYWORDS):
        args, kwargs = range(count), {name: count + k for k, name in enumerate(keywords)}
        try:
            wanted = function(*args, **kwargs)
        except TypeError as error:
            with pytest.raises(TypeError) as caught:
                argument_places(function, count, keywords)
            assert str(caught.value) == str(error)
            continue
        assert dict(zip(names, forwarder(function)(*args, **kwargs), strict=True)) == wanted
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        assert argument_places(function, count, keywords) == given
