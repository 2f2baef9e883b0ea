"""Scoring each stage's model for Gate 1, once: the scores are kept beside it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import xxhash

import lexel
from lexel._support.files import read_json, write_json
from lexel._support.validation import validated
from lexel.adapt.gate import Scores
from lexel.adapt.recipe import Recipe
from lexel.adapt.resources import Resources
from lexel.adapt.scores import Subject, measure
from lexel.errors import LexelError
from lexel.runs.journal import Progress


class Exam:
    def __init__(self, recipe: Recipe, resources: Resources, progress: Progress) -> None:
        self._resources, self._progress = resources, progress
        self.scores: dict[str, Scores] = {}  # by stage
        tests = [(some.test, some.settings.max_tokens) for some in resources.problems]
        texts = [(domain.name, domain.passages) for domain in resources.domains]
        names = [some.settings.name for some in resources.problems]
        # This changes whenever the passages or the questions do.
        self.id = digest((tests, texts, names, recipe.model.precision))

    def score(
        self, stage: Path, subject: Callable[[], Subject], tokenizer: "lexel.Tokenizer"
    ) -> None:
        path = stage / "scores.json"
        scores = self.kept(path, lambda: measure(subject(), tokenizer, self._resources))
        self.scores[stage.name] = scores
        self._progress(f"  {scores}")

    def kept(self, path: Path, take: Callable[[], Scores]) -> Scores:
        """The scores in `path` if they are of this exam. If not, `take` new ones and keep them."""
        with suppress(LexelError):
            stored = validated(read_json(path), dict[str, Any])
            if stored.get("exam") == self.id:
                return validated(stored, Scores)
        scores = take()
        write_json(path, {"exam": self.id, **asdict(scores)})
        return scores


def digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(value).encode())
