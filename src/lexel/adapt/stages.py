"""The stages of adapting, in order. docs/adapting.md says what each does."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
import torch
import transformers

import lexel
from lexel._support.quiet import quiet_transformers
from lexel.adapt import networks, stage_settings
from lexel.adapt.exam import Exam
from lexel.adapt.gate import Report, Scores, check_leaks
from lexel.adapt.pretraining import pretrain
from lexel.adapt.recipe import Recipe
from lexel.adapt.report import write_report
from lexel.adapt.resources import Resources
from lexel.adapt.rounds import Rounds
from lexel.adapt.scores import LlamaSubject, TorchSubject, bits_per_byte
from lexel.adapt.trainer import Job, supervise
from lexel.adapt.training_text import TrainingText
from lexel.adapt.transplant.resizing import randomize, transplant
from lexel.adapt.transplant.respelling import in_old_ids
from lexel.assistant import convert
from lexel.assistant.model_files import find_folder
from lexel.assistant.model_loader import check_rows
from lexel.errors import InputError
from lexel.runs.journal import FOLDER, Journal, Outcome, check_fingerprint

GGUF = "model.gguf"
_NO_STEPS = Outcome("skipped, as the recipe gives it no steps", changed=False)


class Stages:
    def __init__(self, recipe: Recipe, resources: Resources, journal: Journal) -> None:
        self._recipe, self._resources, self._journal = recipe, resources, journal
        self._old, self._new = resources.original, resources.tokenizer
        self._text = TrainingText(recipe, resources, journal.out / ".shards")
        self._settings = stage_settings.of_training(recipe, resources.problems, self._text)
        self._exam = Exam(recipe, resources, journal.progress)
        self._model = Path()  # the folder of the latest model that was kept

    def run(self) -> Report:
        recipe, journal = self._recipe, self._journal
        try:
            self._check_leaks()
            with quiet_transformers():
                self._transplant()
                self._pretrain()
                self._tune()
                gguf = self._quantize()
                if recipe.gate.control and recipe.cpt.steps:
                    self._control()
        except torch.OutOfMemoryError as error:
            raise InputError(
                "the GPU is out of memory; lower this stage's batch and raise its accumulate, "
                "or set model.lora_rank"
            ) from error
        finally:
            shutil.rmtree(journal.out / ".shards", ignore_errors=True)
        model = _link(journal.out / "model", self._model) or self._model
        gguf = _link(journal.out / GGUF, gguf) or gguf
        return write_report(recipe, self._resources, journal, self._exam.scores, model, gguf)

    def _check_leaks(self) -> None:
        trained = [some.train for some in self._resources.problems]
        inputs = self._exam.id, self._settings, trained, self._recipe.windows
        shares = self._journal.cached("leak check", inputs, self._text.overlaps, dict[str, float])
        check_leaks(self._resources.tests, shares, self._recipe.gate)

    def _transplant(self) -> None:
        network, old, new = self._recipe.model, self._old, self._new

        def begin(folder: Path) -> Outcome:
            if not (width := network.tiny_width):
                return Outcome(network.source, changed=False)
            transformers.set_seed(self._recipe.seed)
            networks.save(networks.tiny_model(self._resources.source, width), old, folder)
            return Outcome(f"random weights, {width} wide, in place of {network.source}")

        def original(*, training: bool) -> Any:
            model = networks.load(self._original(), networks.dtype_of(network, training=training))
            check_rows(old, model.config.vocab_size, network.source)
            return model

        def work(folder: Path) -> Outcome:
            transplant(model := original(training=True), old, new, self._text.excerpts())
            networks.save(model, new, folder)
            built = len(self._built)
            facts = {"copied": new.vocab_size - built, "built": built}
            return Outcome("{copied:,} tokens are shared and {built:,} new".format(**facts), facts)

        def baseline() -> Scores:
            subject = self._subject(self._model, new)
            transformers.set_seed(self._recipe.seed)
            randomize(subject.model)
            return Scores(bits_per_byte(subject, new, self._resources.domains), {})

        settings = {"model.source": network.source, "model.tiny_width": network.tiny_width}
        first = self._journal.run("original", settings, begin)
        self._exam.score(first, lambda: TorchSubject(original(training=False), old.vocab_size), old)
        self._model = self._journal.run("transplant", self._settings["transplant"], work)
        self._measure("transplant")
        self._exam.scores["random"] = self._exam.kept(self._model / "random.json", baseline)
        self._journal.progress(f"  with random embeddings instead: {self._exam.scores['random']}")

    def _pretrain(self) -> None:
        cpt, domains = self._recipe.cpt, self._resources.domains
        first = msgspec.structs.replace(
            cpt, steps=cpt.embedding_steps, learning_rate=cpt.embedding_learning_rate
        )

        def embeddings(job: Job) -> Outcome:
            rows = self._text.windows(0, first.sequences)
            return supervise(job, rows, first, only_ids=self._built)

        def everything(job: Job) -> Outcome:
            rows = self._text.windows(first.sequences, cpt.sequences)
            return pretrain(job, rows, cpt, self._built, domains)

        self._train("", "cpt-embeddings", first.steps, embeddings)
        self._train("", "cpt", cpt.steps, everything)

    def _tune(self) -> None:
        recipe = self._recipe
        rounds = Rounds(recipe, self._resources, self._text, self._journal)
        for done in range(recipe.rounds):
            prefix = f"round-{done + 1}-"
            imitate = partial(rounds.rollout_sft, prefix + "grpo")
            self._train(prefix, "sft", recipe.sft.steps, partial(rounds.sft, done))
            self._train(prefix, "grpo", recipe.grpo.steps, rounds.grpo)
            self._train(prefix, "rollout-sft", recipe.rollout_sft.steps, imitate)
        self._measure("adapted")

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
        self._exam.score(stage, partial(LlamaSubject, stage / GGUF), self._new)
        return stage / GGUF

    def _control(self) -> None:
        """CPT on the same text for the original, to show what training alone changes."""
        cpt, old, domains = self._recipe.cpt, self._old, self._resources.domains

        def scores() -> Scores:
            rows = self._text.windows(cpt.windows - cpt.sequences, cpt.sequences)
            rows = replace(rows, respell=lambda ids: old.encode(self._new.decode(ids)))
            with tempfile.TemporaryDirectory(dir=self._journal.out) as name:
                pretrain(self._job(self._original(), Path(name), old), rows, cpt, (), ())
                return Scores(bits_per_byte(self._subject(Path(name), old), old, domains), {})

        inputs = self._exam.id, self._journal.records["cpt"].id
        try:
            self._exam.scores["control"] = self._journal.cached("control", inputs, scores, Scores)
        except torch.OutOfMemoryError as error:
            raise InputError(
                "the GPU is out of memory for the control; set gate.control = false and run again"
            ) from error
        self._journal.progress(f"  {self._exam.scores['control']}")

    def _train(self, prefix: str, kind: str, steps: int, train: Callable[[Job], Outcome]) -> None:
        def work(folder: Path) -> Outcome:
            return train(self._job(self._model, folder, self._new)) if steps else _NO_STEPS

        stage = self._journal.run(prefix + kind, self._settings[kind], work)
        if self._journal.records[stage.name].outcome.changed:
            self._model = stage
        if not prefix or self._recipe.gate.every_stage:
            self._measure(stage.name)

    def _measure(self, name: str) -> None:
        """Score the latest model, and record that under `name`."""
        scores = self._exam.scores
        if self._model.name not in scores:
            self._exam.score(self._model, partial(self._subject, self._model, self._new), self._new)
        scores[name] = scores[self._model.name]

    def _job(self, start: Path, folder: Path, tokenizer: "lexel.Tokenizer") -> Job:
        seed = self._recipe.seed * 1000 + len(self._journal.records)
        return Job(start, folder, tokenizer, self._recipe.model, seed, self._journal.progress)

    def _subject(self, folder: Path, tokenizer: "lexel.Tokenizer") -> TorchSubject:
        dtype = networks.dtype_of(self._recipe.model, training=False)
        return TorchSubject(networks.load(folder, dtype, tokenizer), tokenizer.vocab_size)

    def _original(self) -> Path:
        if self._recipe.model.tiny_width:
            return self._journal.out / FOLDER / "original"
        return find_folder(self._recipe.model.source)

    @cached_property
    def _built(self) -> list[int]:
        """The ids whose rows are new."""
        return [
            id for id, pieces in enumerate(in_old_ids(self._old, self._new)) if len(pieces) != 1
        ]


def _link(link: Path, target: Path | None) -> Path | None:
    """`link`, made to point at `target`. None without a target, or if the link cannot be made."""
    with suppress(OSError):
        if link.is_symlink():
            link.unlink()
        if target:
            link.symlink_to(target.relative_to(link.parent), target.is_dir())
            return link
    return None
