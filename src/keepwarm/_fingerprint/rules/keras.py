"""Rules for Keras, whose pickles are archives with the time in them."""

from __future__ import annotations

import json
from typing import Any

import keras

from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.rules.attributes import added_to

# Made or set again by each call of fit, evaluate or predict.
_WORKING_STATE = frozenset(
    {"build", "predict_function", "stop_evaluating", "stop_predicting", "stop_training"}
    | {"test_function", "train_function", "history"}
)


def _variable(variable: Any, walk: BaseWalk) -> object:
    return type(variable), variable.trainable, variable.numpy(), variable.constraint


def _settings(obj: Any, walk: BaseWalk) -> dict[str, object]:
    public = {name: value for name, value in vars(obj).items() if not name.startswith("_")}
    found = public | added_to(obj, walk)
    return {name: value for name, value in found.items() if name not in _WORKING_STATE}


def _layer(layer: Any, walk: BaseWalk) -> object:
    # Only these are made of nothing but their layers and the graph that joins them.
    is_graph = isinstance(layer, keras.Sequential | keras.Function)
    graph = json.dumps(layer.get_config(), default=repr) if is_graph else None
    compiled = layer.get_compile_config() if getattr(layer, "compiled", False) else None
    inner = list(layer._flatten_layers(include_self=False, recursive=False))
    variables = list(layer.variables)
    state = layer.trainable, layer.dtype_policy.name, inner, variables
    return type(layer), graph, compiled, state, _settings(layer, walk)


def _optimizer(optimizer: Any, walk: BaseWalk) -> object:
    # Until its first step it has only zeros, and makes those when the model is first used.
    variables = list(optimizer.variables) if int(optimizer.iterations.numpy()) else None
    return type(optimizer), optimizer.get_config(), variables


def _metric(metric: Any, walk: BaseWalk) -> object:
    return type(metric), list(metric.variables), _settings(metric, walk)


RULES: dict[type | str, Rule] = {
    keras.Layer: _layer,
    keras.Metric: _metric,
    keras.Optimizer: _optimizer,
    keras.Variable: _variable,
    keras.Loss: lambda loss, walk: (type(loss), _settings(loss, walk)),
    "keras.src.backend.common.variables.Variable": _variable,
    "keras.src.utils.tracking.TrackedDict": lambda tracked, walk: dict(tracked),
    "keras.src.utils.tracking.TrackedList": lambda tracked, walk: list(tracked),
    "keras.src.utils.tracking.TrackedSet": lambda tracked, walk: set(tracked),
}
