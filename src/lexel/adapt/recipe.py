"""How to adapt a model, as a TOML file says it. A mistake is named by its key."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from lexel.assistant.conversion import quantizer
from lexel.assistant.conversion.to_gguf import PRECISIONS
from lexel.train.toml_table import Table, beside, read_table

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

VERSION = 1
Section = TypeVar("Section", bound="DataclassInstance")
Files = tuple[str, ...]


@dataclass(frozen=True)
class Network:
    source: str = ""
    precision: str = "auto"
    lora_rank: int = 0  # 0 trains every weight
    tiny_width: int = 0  # if set, a stand-in for the source: two layers of random weights


@dataclass(frozen=True)
class Schedule:
    steps: int = 100
    learning_rate: float = 1e-4
    batch: int = 8  # sequences in one pass
    accumulate: int = 1  # passes in one step

    @property
    def sequences(self) -> int:
        return self.steps * self.batch * self.accumulate


@dataclass(frozen=True)
class Cpt(Schedule):
    corpus: Files = ()
    field: str = "text"
    shards: str = ""
    length: int = 1024
    embedding_steps: int = 100
    embedding_learning_rate: float = 1e-3


@dataclass(frozen=True)
class Sft(Schedule):
    length: int = 1024
    conversations: Files = ()
    conversations_weight: float = 1.0


@dataclass(frozen=True)
class Grpo(Schedule):
    learning_rate: float = 1e-6
    group: int = 8
    gamma: float = 0.5
    beta: float = 0.0
    temperature: float = 1.0
    max_tokens: int = 256
    tags_reward: float = 0.2  # a right answer earns 1


@dataclass(frozen=True)
class Problems:
    name: str = ""
    sums: int = 0  # the largest operand; or else there are files
    train: Files = ()
    test: Files = ()
    question_field: str = "question"
    answer_field: str = "answer"
    sft_weight: float = 1.0
    grpo_weight: float = 1.0
    questions: int = 200  # how many Gate 1 asks
    max_tokens: int = 256  # in a reply to one of those


@dataclass(frozen=True)
class Domain:
    name: str = ""
    files: Files = ()
    field: str = "text"
    passages: int = 32
    passage_bytes: int = 2000


@dataclass(frozen=True)
class Quantize:
    type: str = "Q4_K_M"


@dataclass(frozen=True)
class Thresholds:
    max_bits_ratio: float = 1.05  # adapted to original, in each domain
    max_quantized_ratio: float = 1.05  # quantized to adapted, in each domain
    min_tokens_saved: float = 0.05
    min_accuracy: float = 0.5
    min_well_tagged: float = 0.95


@dataclass(frozen=True)
class Recipe:
    tokenizer: str
    rounds: int
    seed: int
    model: Network
    cpt: Cpt
    sft: Sft
    grpo: Grpo
    rollout_sft: Schedule
    problems: tuple[Problems, ...]
    domains: tuple[Domain, ...]
    quantize: Quantize
    gate: Thresholds


_NAME = r"[a-z0-9][a-z0-9_-]{0,39}"
_LEAST = dict.fromkeys(["batch", "accumulate", "max_tokens", "questions", "passages"], 1)
_LEAST |= {"group": 2, "length": 2, "passage_bytes": 4}
_RANGES: Mapping[str, tuple[float, float]] = {
    **dict.fromkeys(["learning_rate", "embedding_learning_rate"], (1e-12, 1)),
    **dict.fromkeys(["min_accuracy", "min_well_tagged"], (0, 1)),
    "min_tokens_saved": (-10, 1),
    "temperature": (0.01, 10),
}
_CHOICES = {
    "precision": ("auto", "float32", "bfloat16"),
    "type": (*quantizer.TYPES, *PRECISIONS, "none"),
}
_MAX_OPERAND = 999
_MAX_ROUNDS = 100
_MAX_SEQUENCES = 50_000_000
_TINY_WIDTHS = range(0, 1025, 32)  # quantized rows are blocks of 32


def read_recipe(path: Path) -> Recipe:
    top = read_table(path, VERSION, _keys(Recipe))
    folder = path.resolve().parent

    def one(key: str, kind: type[Section]) -> Section:
        return _section(top.table(key, _keys(kind)), kind, folder)

    def several(key: str, kind: type[Section]) -> tuple[Section, ...]:
        return tuple(_section(table, kind, folder) for table in top.tables(key, _keys(kind)))

    model, cpt = one("model", Network), one("cpt", Cpt)
    recipe = Recipe(
        _local_or_named(folder, top.text("tokenizer") or "lexel-52k"),
        top.integer("rounds", 3),
        top.integer("seed", 0),
        replace(model, source=model.source and _local_or_named(folder, model.source)),
        replace(cpt, shards=cpt.shards and _local_or_named(folder, cpt.shards, named=False)),
        one("sft", Sft),
        one("grpo", Grpo),
        one("rollout_sft", Schedule),
        several("problems", Problems),
        several("domains", Domain),
        one("quantize", Quantize),
        one("gate", Thresholds),
    )
    _check_training(recipe, top)
    _check_material(recipe, top)
    return recipe


def _keys(kind: "type[DataclassInstance]") -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _section(table: Table, kind: type[Section], folder: Path) -> Section:
    """Each key is read as the type of its default."""

    def value(key: str, default: object) -> object:
        if isinstance(default, int):
            if (number := table.integer(key, default)) < _LEAST.get(key, 0):
                table.refuse(key, f"must be at least {_LEAST[key]}")
            return number
        if isinstance(default, float):
            return table.number(key, default, *_RANGES.get(key, (0, 1000)))
        if isinstance(default, tuple):
            names = table.texts(key, (), r"[^\0]+", "a file, folder, glob or URL")
            return tuple(beside(folder, name) for name in names)
        text = table.text(key) or str(default)
        choices = {choice.lower(): choice for choice in _CHOICES.get(key, [text])}
        if text.lower() not in choices:
            table.refuse(key, f"must be one of {', '.join(choices.values())}")
        return choices[text.lower()]

    return kind(**{field.name: value(field.name, field.default) for field in fields(kind)})


def _local_or_named(folder: Path, name: str, *, named: bool = True) -> str:
    """A path beside the recipe, unless it can be a hub id or built-in name and no such path is."""
    path = folder / os.path.expanduser(name)
    is_path = not named or name.startswith((".", "~")) or os.path.exists(path)
    return str(path) if is_path else name


def _check_training(recipe: Recipe, top: Table) -> None:
    if not recipe.model.source:
        top.refuse("model.source", "name the model to adapt: a hub id or a folder")
    if recipe.model.tiny_width not in _TINY_WIDTHS:
        top.refuse("model.tiny_width", f"must be a multiple of 32, up to {_TINY_WIDTHS[-1]:,}")
    if recipe.rounds > _MAX_ROUNDS:
        top.refuse("rounds", f"past the limit of {_MAX_ROUNDS}")
    if bool(recipe.cpt.corpus) == bool(recipe.cpt.shards):
        top.refuse("cpt", "give either corpus, or shards that lexel shard has written")
    whole_cpt = replace(recipe.cpt, steps=recipe.cpt.steps + recipe.cpt.embedding_steps)
    for key, schedule in {"cpt": whole_cpt, "sft": recipe.sft, "grpo": recipe.grpo}.items():
        if schedule.sequences > _MAX_SEQUENCES:
            top.refuse(key, f"past the limit of {_MAX_SEQUENCES:,} sequences in one stage")
    if recipe.grpo.batch * recipe.grpo.accumulate % recipe.grpo.group:
        top.refuse("grpo.group", "must divide batch times accumulate, the rollouts in one step")


def _check_material(recipe: Recipe, top: Table) -> None:
    for key, entries in (("problems", recipe.problems), ("domains", recipe.domains)):
        if not (names := [entry.name for entry in entries]):
            top.refuse(key, f"Gate 1 needs at least one [[{key}]] table")
        for number, name in enumerate(names, 1):
            if not re.fullmatch(_NAME, name) or names.index(name) < number - 1:
                top.refuse(f"{key}[{number}].name", "must be a name of its own, in lower case")
    for number, domain in enumerate(recipe.domains, 1):
        if not domain.files:
            top.refuse(f"domains[{number}].files", "name at least one file, folder, glob or URL")
    for number, problems in enumerate(recipe.problems, 1):
        if bool(problems.sums) == bool(problems.train or problems.test):
            top.refuse(f"problems[{number}]", "give either sums, or train and test files")
        if problems.sums and not 3 <= problems.sums <= _MAX_OPERAND:
            top.refuse(f"problems[{number}].sums", f"must be from 3 to {_MAX_OPERAND}")
    if not any(problems.sums or problems.test for problems in recipe.problems):
        top.refuse("problems", "Gate 1 needs one with sums or test files")
