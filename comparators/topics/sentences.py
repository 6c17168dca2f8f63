"""Requests as vectors, from a sentence model. It needs the extra `topics`, and is used only when it is asked for."""

import atexit
import gc
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, ClassVar

import numpy as np

from comparators.topics.clusters import Likeness
from comparators.topics.requests import CustomerRequest
from shadow.errors import InputError


@dataclass(frozen=True, slots=True)
class SentenceModel:
    likeness: ClassVar = Likeness(same=0.88, least=0.45, share=0.7)

    #: On the Hugging Face Hub, or a folder.
    name: str

    def vectors(self, requests: Sequence[CustomerRequest]) -> np.ndarray:
        """A row for each, of length 1. That of a request without words is 0."""
        texts = list(dict.fromkeys(each.text for each in requests))
        rows = load_model(self.name).encode(texts, normalize_embeddings=True, show_progress_bar=False)
        by_text = dict(zip(texts, rows, strict=True))
        return np.array([by_text[each.text] * bool(each.terms) for each in requests], np.float32)


def require_extra(name: str) -> None:
    if find_spec("sentence_transformers") is None:
        raise InputError(
            f"finding topics with the model {name} needs the extra [topics]: install Greenroom with it,"
            " or ask for no model"
        )


@cache
def load_model(name: str) -> Any:
    """Download it if need be. Raises `InputError` if it cannot be had."""
    require_extra(name)
    from sentence_transformers import SentenceTransformer

    # Commands skip the last collection, without which PyTorch's extensions print a page about leaks.
    atexit.unregister(gc.freeze)
    try:
        return SentenceTransformer(name, device="cpu")
    except Exception as error:  # The hub, the file system and each kind of model have errors of their own.
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"the model {name} cannot be loaded; give a name on the hub, or a folder: {cause}") from None
