"""Moving a pretrained model onto a new vocabulary. Importing this loads no model library."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from lexel._support.extras import require
from lexel.adapt.gate import Check, Report
from lexel.adapt.recipe import read_recipe
from lexel.adapt.resources import gather
from lexel.errors import InputError
from lexel.runs.journal import Progress, open_journal
from lexel.tokenizer import Tokenizer, as_tokenizer

__all__ = ["Check", "Report", "adapt", "resize"]

_Model = TypeVar("_Model")
_LIBRARIES = ("torch", "transformers", "accelerate", "datasets", "peft", "trl", "math_verify")


def adapt(
    recipe: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    progress: Progress = lambda line: None,
) -> Report:
    """Run a recipe's stages in the folder `out`, or resume after the last one that finished there.

    `progress` is given a line of text now and then. The report is true if Gate 1 passed.
    """
    plan = read_recipe(Path(recipe).expanduser())
    require("adapt", *_LIBRARIES, "matplotlib", "ahocorasick_rs")
    resources, folder = gather(plan), Path(out).expanduser()
    with open_journal(folder, resources.tokenizer.fingerprint, progress) as journal:
        from lexel.adapt.stages import Stages  # slow, so only once all else is checked

        return Stages(plan, resources, journal).run()


def resize(
    model: _Model,
    old: Tokenizer | str | os.PathLike[str],
    new: Tokenizer | str | os.PathLike[str],
    *,
    texts: Iterable[str] | None = None,
) -> _Model:
    """Move a transformers language model from the vocabulary `old` to `new`, in place.

    `new` may be extended, shrunk or altogether new. `texts` are a sample of what the model will
    read, of which up to 40 MB is counted on. Without them, the model writes a small sample itself.
    """
    if isinstance(texts, str | bytes | os.PathLike):
        raise InputError("texts must be a list or other iterable of texts, not one text or a path")
    require("torch", "torch", "transformers")
    from lexel.adapt.transplant.resizing import transplant

    transplant(model, as_tokenizer(old), as_tokenizer(new), texts)
    return model
