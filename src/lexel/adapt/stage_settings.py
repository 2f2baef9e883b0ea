"""What each stage is made from. It is stored and compared on resuming, so its form is fixed."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xxhash
from msgspec.structs import asdict

from lexel.adapt.exam import digest
from lexel.adapt.problems import ProblemSet
from lexel.adapt.recipe import ADDED_IN_2, Recipe
from lexel.adapt.training_text import TrainingText
from lexel.corpus.read.inputs import find_sources

Settings = dict[str, Any]


def of_training(
    recipe: Recipe, problems: Sequence[ProblemSet], text: TrainingText
) -> dict[str, Settings]:
    """By stage, without the number of its round."""
    cpt = _table(recipe, "cpt") | {"cpt.corpus": _sized(recipe.cpt.corpus)}
    if recipe.cpt.shards:  # shards are known by their contents, so they can move
        cpt["cpt.shards"] = digest(text.corpus.manifest.shards)
    later = ("cpt.steps", "cpt.learning_rate", "cpt.vocabulary_learning_rate")
    sft = _table(recipe, "sft") | {"sft.conversations": _sized(recipe.sft.conversations)}
    corpus = {key: cpt[key] for key in ("cpt.corpus", "cpt.field", "cpt.shards")}
    own = {
        "cpt-embeddings": {key: value for key, value in cpt.items() if key not in later},
        "cpt": cpt,
        "sft": sft | _drawn(problems, "sft_weight"),
        "grpo": _table(recipe, "grpo") | _drawn(problems, "grpo_weight"),
        "rollout-sft": _table(recipe, "rollout_sft"),
    }
    shared = {
        "seed": recipe.seed,
        "model.lora_rank": recipe.model.lora_rank,
        "model.precision": recipe.model.precision,
    }
    return {name: settings | shared for name, settings in own.items()} | {"transplant": corpus}


def _table(recipe: Recipe, table: str) -> Settings:
    """A key that version 1 lacks is left out while it has that version's value."""
    added = ADDED_IN_2.get(table, {})
    values = asdict(getattr(recipe, table)).items()
    return {f"{table}.{key}": value for key, value in values if (key, value) not in added.items()}


def _drawn(problems: Sequence[ProblemSet], weight: str) -> Settings:
    return {
        f"problems.{some.settings.name}": f"{weight} {share:g} of {len(some.train):,} "
        f"problems ({xxhash.xxh32_hexdigest(ascii(some.train).encode())})"
        for some in problems
        if some.train and (share := getattr(some.settings, weight))
    }


def _sized(files: tuple[str, ...]) -> list[str]:
    """A corpus by names and sizes, not paths, so that a run can move to another machine."""
    sources = find_sources(files) if files else []
    return [f"{Path(source.path).name} ({source.size:,} bytes)" for source in sources]
