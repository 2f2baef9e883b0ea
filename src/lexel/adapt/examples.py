"""What the stages learn from, as rows of ids and labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import compress, islice
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lexel._support.files import write_json
from lexel.adapt.problems import Problem, ProblemSet
from lexel.adapt.recipe import Sft
from lexel.chat import Chat
from lexel.chat.shapes import UNSCORED
from lexel.corpus.load.dataset import Shards, Windows
from lexel.errors import InputError
from lexel.runs.journal import check_fingerprint, read_stage_file

Row = dict[str, list[int]]
Item = TypeVar("Item")

ROLLOUTS = "rollouts.json"
_THINKING_OFF = 0.5  # the share of problems asked in that mode, as `lexel chat` asks simple ones
_ROLLOUTS_VERSION = 1
_MAX_ROLLOUT_BYTES = 4 << 30


@dataclass(frozen=True)
class Rollout:
    """A reply that the model sampled. It stays ids, because its text may encode to other ones."""

    prompt: list[int]
    reply: list[int]
    right: bool
    well_tagged: bool
    finished: bool


@dataclass(frozen=True)
class _Rollouts:
    fingerprint: str
    rollouts: list[Rollout]


@dataclass(frozen=True)
class Pretraining:
    """Chosen windows of a corpus, read as they are needed."""

    windows: Windows
    chosen: NDArray[np.int64]
    respell: Callable[[list[int]], list[int]] = list  # for a model with another vocabulary

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, index: int) -> Row:
        ids = self.respell(self.windows[self.chosen[index]].tolist())
        return {"input_ids": ids, "labels": ids}


def labelled(ids: list[int], mask: Sequence[int]) -> Row:
    labels = [id if bit else UNSCORED for id, bit in zip(ids, mask, strict=True)]
    return {"input_ids": ids, "labels": labels}


def pretraining(shards: Shards, length: int, skip: int, count: int, seed: int) -> Pretraining:
    """`count` windows. Their order is fixed, so a stage can `skip` those of the stage before."""
    if not len(windows := shards.windows(length)):
        raise InputError(f"{shards.folder} has fewer tokens than cpt.length, {length:,}")
    order = np.random.default_rng(seed).permutation(len(windows))
    return Pretraining(windows, order[np.arange(skip, skip + count) % len(order)])


def conversations(
    settings: Sft,
    talks: Shards | None,
    problems: Sequence[ProblemSet],
    chat: Chat,
    seed: int,
    replay: Pretraining | None = None,
) -> list[Row]:
    """A stage's worth of conversations, worked problems and `replay`, drawn by their weights."""
    random = np.random.default_rng(seed)

    def of_talk(shards: Shards, number: int) -> Row:
        return labelled(shards[number].tolist(), shards.mask(number).tolist())

    def of_problem(worked: list[Problem], number: int) -> Row:
        whole = chat.encode(worked[number].solved)
        if random.random() < _THINKING_OFF:
            asked = chat.encode(worked[number].asked, thinking=False, add_generation_prompt=True)
            reply = list(compress(whole.ids, whole.assistant_mask))
            return _exchange(asked.ids, reply)
        return labelled(whole.ids, whole.assistant_mask)

    streams = []
    if talks:
        rows = _endless(partial(of_talk, talks), len(talks), settings.length, random)
        streams.append((settings.conversations_weight, rows))
    for some in problems:
        worked = [problem for problem in some.train if problem.working]
        rows = _endless(partial(of_problem, worked), len(worked), settings.length, random)
        streams.append((some.settings.sft_weight, rows))
    if replay:
        rows = _endless(replay.__getitem__, len(replay), settings.length, random)
        streams.append((settings.replay_weight, rows))
    return _mixed(streams, settings.sequences, random)


def questions(problems: Sequence[ProblemSet], count: int, seed: int) -> list[Problem]:
    """`count` problems for F-GRPO, drawn by their weights."""
    random = np.random.default_rng(seed)

    def shuffled(some: list[Problem]) -> Iterator[Problem]:
        while some:
            yield from (some[number] for number in random.permutation(len(some)))

    streams = [(some.settings.grpo_weight, shuffled(some.train)) for some in problems]
    return _mixed(streams, count, random)


def write_rollouts(folder: Path, rollouts: Sequence[Rollout], fingerprint: str) -> None:
    header = {"version": _ROLLOUTS_VERSION, "fingerprint": fingerprint}
    write_json(folder / ROLLOUTS, header | {"rollouts": [asdict(one) for one in rollouts]})


def read_rollouts(folder: Path, fingerprint: str) -> list[Rollout]:
    path = folder / ROLLOUTS
    stored = read_stage_file(path, _ROLLOUTS_VERSION, _Rollouts, _MAX_ROLLOUT_BYTES)
    check_fingerprint(path, stored.fingerprint, fingerprint)
    return stored.rollouts


def worth_imitating(rollouts: Sequence[Rollout]) -> list[Row]:
    """Each distinct rollout that is right, well tagged and finished, as a flaw would be learned."""
    good = (one for one in rollouts if one.right and one.well_tagged and one.finished)
    rows = {(*one.prompt, *one.reply): _exchange(one.prompt, one.reply) for one in good}
    return list(rows.values())


def _exchange(prompt: list[int], reply: list[int]) -> Row:
    return labelled(prompt + reply, [0] * len(prompt) + [1] * len(reply))


def _endless(
    make: Callable[[int], Row], size: int, length: int, random: np.random.Generator
) -> Iterator[Row]:
    """Rows 0 to `size`, shuffled again and again. A row with no label in `length` is skipped."""
    found = True
    while found:
        found = False
        for number in random.permutation(size).tolist():
            row = {key: values[:length] for key, values in make(number).items()}
            if any(label != UNSCORED for label in row["labels"][1:]):
                found = True
                yield row


def _mixed(
    streams: Sequence[tuple[float, Iterator[Item]]], count: int, random: np.random.Generator
) -> list[Item]:
    """`count` items from streams that are each endless or empty, in the ratio of their weights."""
    begun = [(weight, list(islice(stream, 1)), stream) for weight, stream in streams if weight]
    if not (live := [entry for entry in begun if entry[1]]):
        return []
    weights = np.array([weight for weight, _, _ in live])
    shares = np.diff(np.round(np.cumsum([0, *weights]) / weights.sum() * count)).astype(int)
    items = [
        item
        for (_, first, stream), share in zip(live, shares.tolist(), strict=True)
        for item in [*first, *islice(stream, share)][:share]
    ]
    return [items[number] for number in random.permutation(len(items))]
