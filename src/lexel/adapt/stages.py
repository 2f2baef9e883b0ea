"""The stages of adapting, in order. docs/adapting.md says what each does.

A stage's settings are stored with it and compared on resuming, so their form must not change.
"""

import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import torch
import transformers
import xxhash
from msgspec.structs import replace

import lexel
from lexel._support.files import read_json, write_json
from lexel._support.validation import validated
from lexel.adapt import examples, networks
from lexel.adapt.gate import Report, Scores
from lexel.adapt.grpo import reinforce
from lexel.adapt.recipe import Recipe
from lexel.adapt.report import write_report
from lexel.adapt.resources import Resources
from lexel.adapt.scores import LlamaSubject, Subject, TorchSubject, bits_per_byte, measure
from lexel.adapt.trainer import Job, supervise
from lexel.adapt.transplant import randomize, spell, transplant
from lexel.assistant import convert
from lexel.assistant.backends.pytorch import quiet_transformers
from lexel.assistant.model_files import find_folder
from lexel.assistant.model_loader import check_size
from lexel.corpus import Shards, open_shards, shard
from lexel.corpus.read.inputs import find_sources
from lexel.errors import InputError, LexelError
from lexel.train.journal import Journal, Outcome, check_fingerprint

GGUF = "model.gguf"
_NO_STEPS = Outcome("skipped, as the recipe gives it no steps", changed=False)


class Stages:
    def __init__(self, recipe: Recipe, resources: Resources, journal: Journal) -> None:
        self._recipe, self._resources, self._journal = recipe, resources, journal
        self._tokenizer = resources.tokenizer
        self._scores: dict[str, Scores] = {}
        self._model = Path()  # the folder of the latest model
        tests = [(some.test, some.settings.max_tokens) for some in resources.problems]
        texts = [(domain.name, domain.passages) for domain in resources.domains]
        names = [some.settings.name for some in resources.problems]
        # This changes whenever the passages or the questions do.
        self._exam = _digest((tests, texts, names, recipe.model.precision))

    def run(self) -> Report:
        try:
            with quiet_transformers():
                self._transplant()
                self._pretrain()
                for number in range(1, self._recipe.rounds + 1):
                    self._tune(number)
                gguf = self._quantize()
        except torch.OutOfMemoryError as error:
            raise InputError(
                "the GPU is out of memory; lower this stage's batch and raise its accumulate, "
                "or set model.lora_rank"
            ) from error
        finally:
            shutil.rmtree(self._journal.out / ".shards", ignore_errors=True)
        model = _link(self._journal.out / "model", self._model) or self._model
        gguf = _link(self._journal.out / GGUF, gguf) or gguf
        return write_report(self._recipe, self._resources, self._journal, self._scores, model, gguf)

    def _transplant(self) -> None:
        network, old = self._recipe.model, lexel.load(self._resources.source)
        new, width = self._tokenizer, network.tiny_width

        def begin(folder: Path) -> Outcome:
            if not width:
                return Outcome(network.source, changed=False)
            transformers.set_seed(self._recipe.seed)
            networks.save(networks.tiny_model(self._resources.source, width), old, folder)
            return Outcome(f"random weights, {width} wide, in place of {network.source}")

        settings = {"model.source": network.source, "model.tiny_width": width}
        first = self._journal.run("original", settings, begin)

        def original(*, training: bool) -> Any:
            folder = first if width else find_folder(network.source)
            model = networks.load(folder, networks.dtype_of(network, training=training))
            check_size(old, model.config.vocab_size, network.source)
            return model

        self._score(first, lambda: TorchSubject(original(training=False), old.vocab_size), old)

        def work(folder: Path) -> Outcome:
            model, spellings = original(training=True), spell(old, new)
            transplant(model, spellings, new)
            networks.save(model, new, folder)
            copied = sum(len(pieces) == 1 for pieces in spellings)
            built = len(spellings) - copied
            summary = f"{copied:,} embeddings copied and {built:,} built"
            return Outcome(summary, {"copied": copied, "built": built})

        stage = self._step("transplant", {}, work)

        def baseline() -> Scores:
            subject = self._subject(stage)
            transformers.set_seed(self._recipe.seed)
            randomize(subject.model)
            return Scores(bits_per_byte(subject, new, self._resources.domains), {})

        self._scores["random"] = self._kept(stage / "random.json", baseline)
        self._journal.progress(f"  with random embeddings instead: {self._scores['random']}")

    def _pretrain(self) -> None:
        cpt, seed = self._recipe.cpt, self._recipe.seed
        first = replace(cpt, steps=cpt.embedding_steps, learning_rate=cpt.embedding_learning_rate)

        def shards() -> Shards:
            if cpt.shards:
                return open_shards(cpt.shards, tokenizer=self._tokenizer)
            return self._shard("text", cpt.corpus, field=cpt.field)

        def embeddings(job: Job) -> Outcome:
            spellings = spell(lexel.load(self._resources.source), self._tokenizer)
            built = [id for id, pieces in enumerate(spellings) if len(pieces) != 1]
            rows = examples.pretraining(shards(), cpt.length, 0, first.sequences, seed)
            return supervise(job, rows, first, only_ids=built)

        def everything(job: Job) -> Outcome:
            rows = examples.pretraining(shards(), cpt.length, first.sequences, cpt.sequences, seed)
            return supervise(job, rows, cpt)

        settings = _named("cpt", cpt) | {"cpt.corpus": _sized(cpt.corpus)}
        if cpt.shards:  # shards are known by their contents, so they can move
            settings["cpt.shards"] = _digest(shards().manifest.shards)
        early = {k: v for k, v in settings.items() if k not in ("cpt.steps", "cpt.learning_rate")}
        self._train("cpt-embeddings", early, first.steps, embeddings)
        self._train("cpt", settings, cpt.steps, everything)

    def _tune(self, number: int) -> None:
        recipe, problems = self._recipe, self._resources.problems
        sft, grpo, imitation = recipe.sft, recipe.grpo, recipe.rollout_sft

        def converse(job: Job) -> Outcome:
            talks = self._shard("chat", sft.conversations, chat=True) if sft.conversations else None
            rows = examples.conversations(sft, talks, problems, self._resources.chat, job.seed)
            if not rows:
                return _nothing("no conversation or worked problem has a reply within sft.length")
            return supervise(job, rows, sft)

        def explore(job: Job) -> Outcome:
            if not (asked := examples.questions(problems, grpo.sequences // grpo.group, job.seed)):
                return _nothing("no problems for training have a grpo_weight")
            return reinforce(job, asked, grpo)

        def imitate(job: Job) -> Outcome:
            rollouts = []
            if self._journal.records[explored.name].outcome.facts:
                rollouts = examples.read_rollouts(explored, self._tokenizer.fingerprint)
            if not (rows := examples.worth_imitating(rollouts)):
                return _nothing("no rollout was right, well tagged and finished")
            one_pass = -(-len(rows) // (imitation.batch * imitation.accumulate))
            return supervise(job, rows, replace(imitation, steps=min(imitation.steps, one_pass)))

        def drawn(weight: str) -> dict[str, str]:
            """The problems that a stage draws from, as settings."""
            return {
                f"problems.{some.settings.name}": f"{weight} {share:g} of {len(some.train):,} "
                f"problems ({xxhash.xxh32_hexdigest(ascii(some.train).encode())})"
                for some in problems
                if some.train and (share := getattr(some.settings, weight))
            }

        settings = _named("sft", sft) | {"sft.conversations": _sized(sft.conversations)}
        self._train(f"round-{number}-sft", settings | drawn("sft_weight"), sft.steps, converse)
        settings = _named("grpo", grpo) | drawn("grpo_weight")
        explored = self._train(f"round-{number}-grpo", settings, grpo.steps, explore)
        settings = _named("rollout_sft", imitation)
        self._train(f"round-{number}-rollout-sft", settings, imitation.steps, imitate)

    def _quantize(self) -> Path | None:
        if (kind := self._recipe.quantize.type) == "none":
            return None
        if not (find_spec("llama_cpp") and find_spec("gguf")):
            self._journal.progress("quantize: skipped; install the llama extra and run this again")
            return None

        def work(folder: Path) -> Outcome:
            path = convert(self._model, folder / GGUF, quantize=kind)
            check_fingerprint(self._model, lexel.load(path).fingerprint, self._journal.fingerprint)
            size = path.stat().st_size
            return Outcome(f"{kind}, {size / 1e6:,.1f} MB", {"type": kind, "bytes": size})

        networks.make_room()
        stage = self._journal.run("quantize", {"quantize.type": kind}, work)
        self._score(stage, partial(LlamaSubject, stage / GGUF), self._tokenizer)
        return stage / GGUF

    def _train(
        self, name: str, settings: Mapping[str, Any], steps: int, train: Callable[[Job], Outcome]
    ) -> Path:
        recipe, progress = self._recipe, self._journal.progress
        seed = recipe.seed * 1000 + len(self._journal.records)

        def work(folder: Path) -> Outcome:
            job = Job(self._model, folder, self._tokenizer, recipe.model, seed, progress)
            return train(job) if steps else _NO_STEPS

        shared = {
            "seed": recipe.seed,
            "model.lora_rank": recipe.model.lora_rank,
            "model.precision": recipe.model.precision,
        }
        return self._step(name, {**settings, **shared}, work)

    def _step(
        self, name: str, settings: Mapping[str, Any], work: Callable[[Path], Outcome]
    ) -> Path:
        """Run a stage, and measure the model that it leaves."""
        stage = self._journal.run(name, settings, work)
        if self._journal.records[name].outcome.changed:
            self._model = stage
            self._score(stage, partial(self._subject, stage), self._tokenizer)
        else:
            self._scores[name] = self._scores[self._model.name]
        self._scores["adapted"] = self._scores[name]
        return stage

    def _subject(self, folder: Path) -> TorchSubject:
        dtype = networks.dtype_of(self._recipe.model, training=False)
        model = networks.load(folder, dtype, self._tokenizer)
        return TorchSubject(model, self._tokenizer.vocab_size)

    def _score(
        self, stage: Path, subject: Callable[[], Subject], tokenizer: "lexel.Tokenizer"
    ) -> None:
        path = stage / "scores.json"
        scores = self._kept(path, lambda: measure(subject(), tokenizer, self._resources))
        self._scores[stage.name] = scores
        self._journal.progress(f"  {scores}")

    def _kept(self, path: Path, take: Callable[[], Scores]) -> Scores:
        """The scores in `path` if they are of this exam. If not, `take` new ones and keep them."""
        with suppress(LexelError):
            stored = validated(read_json(path), dict[str, Any])
            if stored.get("exam") == self._exam:
                return validated(stored, Scores)
        scores = take()
        write_json(path, {"exam": self._exam, **asdict(scores)})
        return scores

    def _shard(self, name: str, files: tuple[str, ...], **options: Any) -> Shards:
        shard(files, folder := self._journal.out / ".shards" / name, self._tokenizer, **options)
        return open_shards(folder, tokenizer=self._tokenizer)


def _nothing(reason: str) -> Outcome:
    return Outcome(f"nothing to learn from, as {reason}", changed=False)


def _digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(value).encode())


def _named(table: str, settings: Any) -> dict[str, Any]:
    return {f"{table}.{key}": value for key, value in msgspec.structs.asdict(settings).items()}


def _sized(files: tuple[str, ...]) -> list[str]:
    """A corpus by names and sizes, not paths, so that a run can move to another machine."""
    sources = find_sources(files) if files else []
    return [f"{Path(source.path).name} ({source.size:,} bytes)" for source in sources]


def _link(link: Path, target: Path | None) -> Path | None:
    """`link`, made to point at `target`. None without a target, or if the link cannot be made."""
    with suppress(OSError):
        if link.is_symlink():
            link.unlink()
        if target:
            link.symlink_to(target.relative_to(link.parent), target.is_dir())
            return link
    return None
