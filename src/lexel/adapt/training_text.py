"""The text that a run trains on, as shards."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from lexel.adapt.examples import Pretraining, pretraining
from lexel.adapt.recipe import Recipe
from lexel.adapt.resources import Resources
from lexel.corpus import Shards, open_shards, shard
from lexel.corpus.selection.leaks import shares_found

_SEARCHED_TOKENS = 20_000_000  # at least; a larger corpus is searched only where it is trained on
_AT_ONCE = 1 << 18  # tokens


class TrainingText:
    """Files are sharded into `folder` when they are first needed."""

    def __init__(self, recipe: Recipe, resources: Resources, folder: Path) -> None:
        self._recipe, self._resources, self._folder = recipe, resources, folder
        self._tokenizer = resources.tokenizer

    @cached_property
    def corpus(self) -> Shards:
        if (cpt := self._recipe.cpt).shards:
            return open_shards(cpt.shards, tokenizer=self._tokenizer)
        return self._shard("text", cpt.corpus, field=cpt.field)

    @cached_property
    def conversations(self) -> Shards | None:
        files = self._recipe.sft.conversations
        return self._shard("chat", files, chat=True) if files else None

    def windows(self, skip: int, count: int) -> Pretraining:
        return pretraining(self.corpus, self._recipe.cpt.length, skip, count, self._recipe.seed)

    def excerpts(self) -> Iterator[str]:
        """The corpus's windows in random order. Whole documents would repeat their own words."""
        rows = self.windows(0, self.corpus.manifest.tokens // self._recipe.cpt.length)
        return (self._text(rows.windows[number]) for number in rows.chosen)

    def overlaps(self) -> dict[str, float]:
        """For each of Gate 1's passages and questions, the share of it that is in this text."""
        return shares_found(list(chain(*self._resources.tests.values())), self._everything())

    def _everything(self) -> Iterator[str]:
        for some in self._resources.problems:
            yield "\n".join(f"{one.question}\n{one.working}" for one in some.train)
        yield from map(self._text, self.conversations or ())

        length = self._recipe.cpt.length
        count = max(self._recipe.windows, _SEARCHED_TOKENS // length)
        starts = np.unique(self.windows(0, count).chosen) * length
        # Neighbours are joined, so that a question across two of them is found.
        for run in np.split(starts, np.flatnonzero(np.diff(starts) > length) + 1):
            for start in range(run[0], run[-1] + length, _AT_ONCE):
                size = min(_AT_ONCE, run[-1] + length - start) + length - 1
                size = min(size, self.corpus.manifest.tokens - start)
                yield self._text(self.corpus.windows(size, stride=1)[start])

    def _text(self, ids: Any) -> str:
        return self._tokenizer.decode(ids, skip_special_tokens=True)

    def _shard(self, name: str, files: tuple[str, ...], **options: Any) -> Shards:
        shard(files, folder := self._folder / name, self._tokenizer, **options)
        return open_shards(folder, tokenizer=self._tokenizer)
