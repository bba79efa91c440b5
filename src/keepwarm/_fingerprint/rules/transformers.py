"""Rules for Hugging Face's tokenizers and pipelines, which keep traces of their last call."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from keepwarm._fingerprint.base_walk import BaseWalk, Rule
from keepwarm._fingerprint.rules import Constant
from keepwarm._fingerprint.rules.attributes import attributes_of
from keepwarm._fingerprint.rules.standard import by_reduction

_OPTIONS = re.compile(rb'"truncation":.*?"padding":.*?,"added_tokens"')
_NO_OPTIONS = b'"truncation":null,"padding":null,"added_tokens"'


class _Backend(NamedTuple):
    """The tokenizer inside a wrapper that sets its padding and truncation anew at every call."""

    tokenizer: Any

    def __keepwarm_rule__(self, walk: BaseWalk) -> object:
        stand_in: Any = by_reduction(self.tokenizer, walk)
        return *stand_in[:3], _OPTIONS.sub(_NO_OPTIONS, stand_in[3], count=1), *stand_in[4:]


def _tokenizer(tokenizer: Any, walk: BaseWalk) -> object:
    attributes = attributes_of(tokenizer, walk)
    if "deprecation_warnings" in attributes:  # Which ones it has given.
        attributes["deprecation_warnings"] = {}
    if type(attributes.get("_tokenizer")).__module__ == "tokenizers":
        attributes["_tokenizer"] = _Backend(attributes["_tokenizer"])
    return Constant((type(tokenizer), attributes))


def _pipeline(pipeline: Any, walk: BaseWalk) -> object:
    # It counts its calls only to advise on batching.
    return Constant((type(pipeline), attributes_of(pipeline, walk) | {"call_count": 0}))


RULES: dict[type | str, Rule] = {
    "transformers.pipelines.base.Pipeline": _pipeline,
    "transformers.tokenization_utils_base.PreTrainedTokenizerBase": _tokenizer,
}
