"""The three stages of a round, and the rule that keeps the best model."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from lexel.adapt import examples, networks
from lexel.adapt.exam import digest
from lexel.adapt.grpo import reinforce
from lexel.adapt.recipe import Recipe
from lexel.adapt.resources import Resources
from lexel.adapt.scores import TorchSubject, verdicts
from lexel.adapt.trainer import Job, supervise
from lexel.adapt.training_text import TrainingText
from lexel.runs.journal import Journal, Outcome


class Rounds:
    def __init__(
        self, recipe: Recipe, resources: Resources, text: TrainingText, journal: Journal
    ) -> None:
        self._recipe, self._resources, self._text = recipe, resources, text
        self._journal = journal
        self._validated = [some for some in resources.problems if some.validation]

    def sft(self, rounds_done: int, job: Job) -> Outcome:
        sft, resources, text = self._recipe.sft, self._resources, self._text
        # Replay goes on through the corpus from where CPT, or the round before, stopped.
        skip = self._recipe.cpt.windows + rounds_done * sft.sequences
        replay = text.windows(skip, sft.sequences) if sft.replay_weight else None
        rows = examples.conversations(
            sft, text.conversations, resources.problems, resources.chat, job.seed, replay
        )
        if not rows:
            return _nothing("no conversation or worked problem has a reply within sft.length")
        return self._kept_if_best(job, supervise(job, rows, sft))

    def grpo(self, job: Job) -> Outcome:
        grpo, problems = self._recipe.grpo, self._resources.problems
        if not (asked := examples.questions(problems, grpo.sequences // grpo.group, job.seed)):
            return _nothing("no problems for training have a grpo_weight")
        return self._kept_if_best(job, reinforce(job, asked, grpo))

    def rollout_sft(self, explored: str, job: Job) -> Outcome:
        """`explored` is the stage whose rollouts are learned."""
        schedule, rollouts = self._recipe.rollout_sft, []
        record = self._journal.records[explored]
        if record.outcome.facts:
            rollouts = examples.read_rollouts(job.folder.parent / explored, record.fingerprint)
        if not (rows := examples.worth_imitating(rollouts)):
            return _nothing("no rollout was right, well tagged and finished")
        one_pass = -(-len(rows) // (schedule.batch * schedule.accumulate))
        schedule = msgspec.structs.replace(schedule, steps=min(schedule.steps, one_pass))
        return self._kept_if_best(job, supervise(job, rows, schedule))

    def _kept_if_best(self, job: Job, outcome: Outcome) -> Outcome:
        """Drop the stage's model if the one that it started from earns more in validation."""
        if not (self._validated and outcome.changed):
            return outcome
        facts, earlier = self._validate(job, job.folder), self._journal.records[job.start.name]
        best = earlier.outcome.facts.get("validation", 0)
        if best and earlier.outcome.facts.get("validation_terms") != facts["validation_terms"]:
            best = self._validate(job, job.start)["validation"]  # the recipe has changed since
        reward, right = facts["validation"], facts["validation_accuracy"]
        summary = f"{outcome.summary}; in validation, {right:.0%} right and reward {reward:.3f}"
        if reward < best:
            summary += f", below {best:.3f}, so this model is dropped"
            for path in job.folder.glob("*.safetensors*"):
                path.unlink()
        return replace(
            outcome, summary=summary, facts=outcome.facts | facts, changed=reward >= best
        )

    def _validate(self, job: Job, folder: Path) -> dict[str, Any]:
        sets, grpo = self._validated, self._recipe.grpo
        model = networks.load(folder, networks.dtype_of(job.network, training=False))
        subject = TorchSubject(model, job.tokenizer.vocab_size)
        judged = [verdicts(subject, job.tokenizer, some.validation, some.settings) for some in sets]
        rewards = [[grpo.reward(v.right, v.well_tagged, v.finished) for v in vs] for vs in judged]
        asked = [(some.validation, some.settings.max_tokens) for some in sets]
        return {
            "validation": round(fmean(map(fmean, rewards)), 4),
            "validation_accuracy": fmean(fmean(one.right for one in some) for some in judged),
            "validation_terms": digest((asked, grpo.tags_reward, grpo.finish_reward)),
        }


def _nothing(reason: str) -> Outcome:
    return Outcome(f"nothing to learn from, as {reason}", changed=False)
