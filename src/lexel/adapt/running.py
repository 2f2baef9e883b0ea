"""`adapt`: what is checked before any model library is imported, and then the run."""

import os
from pathlib import Path

from lexel._support.extras import require
from lexel.adapt.gate import Report
from lexel.adapt.journal import Progress, open_journal
from lexel.adapt.material import gather
from lexel.adapt.recipe import read_recipe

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
    material = gather(plan)
    with open_journal(Path(out), material.tokenizer.fingerprint, progress) as journal:
        from lexel.adapt.pipeline import Pipeline

        return Pipeline(plan, material, journal).run()
