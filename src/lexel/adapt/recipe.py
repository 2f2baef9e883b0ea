"""The recipe of an adaptation: a TOML file, whose keys docs/adapting.md describes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from lexel.assistant.conversion import quantizer
from lexel.assistant.conversion.to_gguf import PRECISIONS
from lexel.errors import FormatError
from lexel.runs.recipe_file import Count, Files, Section, Text, one_of, open_recipe

VERSION = 2
# The new keys whose defaults change a run, each with the value that does what version 1 did.
ADDED_IN_2: dict[str, dict[str, Any]] = {
    "cpt": {"vocabulary_learning_rate": 0},
    "sft": {"replay_weight": 0},
    "grpo": {"finish_reward": 0},
    "problems": {"validation": 0},
    "gate": {"min_domain_bytes": 0, "allow_leaks": True, "control": False},
}

_NAME = r"[a-z0-9][a-z0-9_-]{0,39}"
_MAX_OPERAND = 999
_MAX_SEQUENCES = 50_000_000

_Positive = Annotated[int, Meta(ge=1, le=1_000_000)]
_Several = Annotated[int, Meta(ge=2, le=1_000_000)]
_Factor = Annotated[float, Meta(ge=0, le=1000)]
_Rate = Annotated[float, Meta(ge=1e-12, le=1)]
_Share = Annotated[float, Meta(ge=0, le=1)]


class Network(Section, frozen=True):
    source: str = ""
    precision: str = "auto"
    lora_rank: Count = 0  # 0 trains every weight
    # If set, a tiny random model stands in for the source. Quantizing needs a multiple of 32.
    tiny_width: Annotated[int, Meta(ge=0, le=1024, multiple_of=32)] = 0


class Schedule(Section, frozen=True):
    steps: Count = 100
    learning_rate: _Rate = 1e-4
    batch: _Positive = 8  # sequences in one pass
    accumulate: _Positive = 1  # passes in one step

    @property
    def sequences(self) -> int:
        return self.steps * self.batch * self.accumulate


class Cpt(Schedule, frozen=True):  # continued pretraining
    corpus: Files = Files()
    field: Text = "text"
    shards: str = ""
    length: _Several = 1024
    embedding_steps: Count = 0
    embedding_learning_rate: _Rate = 1e-3
    vocabulary_learning_rate: _Share = 1e-3  # 0 trains the embeddings and head like the layers

    @property
    def windows(self) -> int:
        """How many both of its stages read."""
        return (self.embedding_steps + self.steps) * self.batch * self.accumulate


class Sft(Schedule, frozen=True):  # supervised fine-tuning
    length: _Several = 1024
    conversations: Files = Files()
    conversations_weight: _Factor = 1.0
    replay_weight: _Factor = 0.5  # of CPT's corpus


class Grpo(Schedule, frozen=True):
    learning_rate: _Rate = 1e-6
    group: _Several = 8  # replies sampled for each problem
    gamma: _Factor = 0.5  # 0 is plain GRPO
    beta: _Factor = 0.0  # the weight of the KL penalty
    temperature: Annotated[float, Meta(ge=0.01, le=10)] = 1.0
    max_tokens: _Positive = 256
    tags_reward: _Factor = 0.2  # a right answer earns 1
    finish_reward: _Factor = 0.2

    def reward(self, right: bool, well_tagged: bool, finished: bool) -> float:
        return right + self.tags_reward * well_tagged + self.finish_reward * finished


class Problems(Section, frozen=True):
    name: str = ""
    sums: Count = 0  # in place of files: make up sums of numbers up to this
    train_sums: Count = 0  # train on numbers up to this too, so that there are too many to memorise
    train: Files = Files()
    test: Files = Files()
    question_field: Text = "question"
    answer_field: Text = "answer"
    sft_weight: _Factor = 1.0
    grpo_weight: _Factor = 1.0
    questions: _Positive = 200  # how many Gate 1 asks
    max_tokens: _Positive = 256  # in a reply to one of those
    validation: Count = 200  # the most that are set aside from `train`, to choose the model by


class Domain(Section, frozen=True):
    name: str = ""
    files: Files = Files()
    field: Text = "text"
    passages: _Positive = 32
    passage_bytes: Annotated[int, Meta(ge=4, le=1_000_000)] = 2000


class Quantize(Section, frozen=True):
    type: str = "Q4_K_M"


class Thresholds(Section, frozen=True):
    max_bits_ratio: _Factor = 1.05  # adapted to original, in each domain
    max_quantized_ratio: _Factor = 1.05  # quantized to adapted, in each domain
    min_tokens_saved: Annotated[float, Meta(ge=-10, le=1)] = 0.05
    min_accuracy: _Share = 0.5
    min_well_tagged: _Share = 0.95
    min_domain_bytes: Count = 20_000  # of passages; on less, one passage can decide the gate
    allow_leaks: bool = False  # of test material into the training text; they are then warned of
    control: bool = True
    every_stage: bool = True  # or else, of the rounds' models, only the last one kept is measured


class Recipe(Section, frozen=True):
    tokenizer: Text = "lexel-52k"
    rounds: Annotated[int, Meta(ge=0, le=100)] = 3
    seed: Count = 0
    model: Network = Network()
    cpt: Cpt = Cpt()
    sft: Sft = Sft()
    grpo: Grpo = Grpo()
    rollout_sft: Schedule = Schedule()
    problems: tuple[Problems, ...] = ()
    domains: tuple[Domain, ...] = ()
    quantize: Quantize = Quantize()
    gate: Thresholds = Thresholds()

    @property
    def windows(self) -> int:
        """The most windows of CPT's corpus that a run reads."""
        replayed = self.rounds * self.sft.sequences if self.sft.replay_weight else 0
        return self.cpt.windows + replayed


def read_recipe(path: Path) -> Recipe:
    folder = path.resolve().parent
    with open_recipe(path, VERSION, Recipe, folder, _upgrade) as recipe:
        for key, cause in _mistakes(recipe):
            raise FormatError(cause, place=key)
        model, cpt = recipe.model, recipe.cpt
        precision = one_of("model.precision", model.precision, ("auto", "float32", "bfloat16"))
        types = (*quantizer.TYPES, *PRECISIONS, "none")
        return replace(
            recipe,
            tokenizer=_local_or_named(folder, recipe.tokenizer),
            model=replace(model, source=_local_or_named(folder, model.source), precision=precision),
            cpt=replace(cpt, shards=cpt.shards and str(folder / os.path.expanduser(cpt.shards))),
            quantize=Quantize(one_of("quantize.type", recipe.quantize.type, types)),
        )


def _upgrade(document: dict[str, Any], version: int) -> None:
    defaults = ADDED_IN_2 | {"cpt": ADDED_IN_2["cpt"] | {"embedding_steps": 100}}
    for name, values in defaults.items():
        found = document.get(name) if name == "problems" else document.setdefault(name, {})
        for table in found if isinstance(found, list) else [found]:
            if isinstance(table, dict):  # if not, validation will say so
                table.update(values | table)


def _local_or_named(folder: Path, name: str) -> str:
    """`name` as a path beside the recipe if it is one; else as it is, a hub id or built-in name."""
    path = folder / os.path.expanduser(name)
    is_path = name.startswith((".", "~")) or os.path.exists(path)
    return str(path) if is_path else name


def _mistakes(recipe: Recipe) -> Iterator[tuple[str, str]]:
    """The key and the cause of each mistake that the types cannot catch."""
    cpt, grpo = recipe.cpt, recipe.grpo
    if not recipe.model.source:
        yield "model.source", "name the model to adapt: a hub id or a folder"
    if bool(cpt.corpus) == bool(cpt.shards):
        yield "cpt", "give either corpus, or shards that lexel shard has written"
    sizes = {"cpt": cpt.windows, "sft": recipe.sft.sequences, "grpo": grpo.sequences}
    for key, size in sizes.items():
        if size > _MAX_SEQUENCES:
            yield key, f"past the limit of {_MAX_SEQUENCES:,} sequences in one stage"
    if grpo.batch * grpo.accumulate % grpo.group:
        yield "grpo.group", "must divide batch times accumulate, the rollouts in one step"

    for key, entries in (("problems", recipe.problems), ("domains", recipe.domains)):
        if not (names := [entry.name for entry in entries]):
            yield key, f"Gate 1 needs at least one [[{key}]] table"
        for number, name in enumerate(names):
            if not re.fullmatch(_NAME, name) or names.index(name) < number:
                yield f"{key}[{number}].name", "must be a name of its own, in lower case"
    for number, domain in enumerate(recipe.domains):
        if not domain.files:
            yield f"domains[{number}].files", "name at least one file, folder, glob or URL"
    for number, problems in enumerate(recipe.problems):
        if bool(problems.sums) == bool(problems.train or problems.test):
            yield f"problems[{number}]", "give either sums, or train and test files"
        if problems.sums and not 3 <= problems.sums <= _MAX_OPERAND:
            yield f"problems[{number}].sums", f"must be from 3 to {_MAX_OPERAND}"
        if problems.train_sums and not 0 < problems.sums <= problems.train_sums <= _MAX_OPERAND:
            yield f"problems[{number}].train_sums", f"must be from sums to {_MAX_OPERAND}"
    if not any(problems.sums or problems.test for problems in recipe.problems):
        yield "problems", "Gate 1 needs one with sums or test files"
