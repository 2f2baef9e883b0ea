"""Moving a pretrained model onto a new vocabulary. Importing this loads no model library."""

import os
from pathlib import Path

from lexel._support.extras import require
from lexel.adapt.gate import Check, Report
from lexel.adapt.recipe import read_recipe
from lexel.adapt.resources import gather
from lexel.train.journal import Progress, open_journal

__all__ = ["Check", "Report", "adapt"]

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
    plan = read_recipe(Path(recipe))
    require("adapt", *_LIBRARIES, "matplotlib")
    resources = gather(plan)
    with open_journal(Path(out), resources.tokenizer.fingerprint, progress) as journal:
        from lexel.adapt.stages import Stages  # slow, so only once all else is checked

        return Stages(plan, resources, journal).run()
