"""F-GRPO (arXiv 2602.06717) on TRL's `GRPOTrainer`, with ids going in and coming out.

GRPO samples a group of replies, or rollouts, to a problem, and moves the model toward those that
earn more than the group's mean. F-GRPO also makes an easy problem count for less.
"""

from collections.abc import Sequence
from typing import Any

import datasets
import torch
import transformers
import trl

import lexel
from lexel.adapt.examples import Rollout, write_rollouts
from lexel.adapt.problems import Problem
from lexel.adapt.recipe import Grpo
from lexel.adapt.rewards import judge
from lexel.adapt.trainer import Job
from lexel.chat import Chat
from lexel.runs.journal import Outcome


def focal_weights(right: Sequence[bool], group: int, gamma: float) -> Any:
    """For each rollout, (1 - its group's success rate) ** gamma. Groups are consecutive."""
    success = torch.tensor(right, dtype=torch.float32).view(-1, group).mean(dim=1)
    return ((1 - success) ** gamma).repeat_interleave(group)


class FocalTrainer(trl.GRPOTrainer):  # type: ignore[misc]
    """Its data set has the columns "prompt", of ids, and "answer"."""

    def __init__(self, tokenizer: "lexel.Tokenizer", settings: Grpo, **options: Any) -> None:
        self.rollouts: list[Rollout] = []
        self.has_learned = False
        self._lexel, self._settings = tokenizer, settings
        super().__init__(reward_funcs=self._reward, **options)

    def _reward(
        self, prompts: list[list[int]], completion_ids: list[list[int]], answer: list[str], **_: Any
    ) -> list[float]:
        for prompt, reply, expected in zip(prompts, completion_ids, answer, strict=True):
            one = judge(reply, expected, self._lexel)
            self.rollouts.append(Rollout(prompt, reply, one.right, one.well_tagged, one.finished))
        return [self._worth(one) for one in self.rollouts[-len(prompts) :]]

    def _worth(self, rollout: Rollout) -> float:
        return self._settings.reward(rollout.right, rollout.well_tagged, rollout.finished)

    def _tokenize_prompts(self, prompts: list[list[int]]) -> tuple[Any, None, dict[str, Any]]:
        return prompts, None, {}

    def _generate_and_score_completions(self, inputs: list[Any]) -> Any:
        batch = super()._generate_and_score_completions(inputs)
        latest, group = self.rollouts[-len(inputs) :], self._settings.group
        weights = focal_weights([one.right for one in latest], group, self._settings.gamma)
        # Skip a group of equal rewards: Adam would magnify the rounding error in their mean.
        rewards = torch.tensor([self._worth(one) for one in latest]).view(-1, group)
        weights *= (rewards != rewards[:, :1]).any(dim=1).repeat_interleave(group)
        batch["advantages"] = batch["advantages"] * weights.to(batch["advantages"].device)
        self.has_learned |= bool(batch["advantages"].any())
        return batch

    def _send_telemetry(self) -> None:
        """Do nothing. TRL would report each run to the hub."""


def make_trainer(job: Job, problems: Sequence[Problem], settings: Grpo) -> FocalTrainer:
    chat = Chat(job.tokenizer)
    columns = {
        "prompt": [chat.encode(one.asked, add_generation_prompt=True).ids for one in problems],
        "answer": [one.answer for one in problems],
    }
    model = job.with_adapters(job.load())
    config = trl.GRPOConfig(
        **job.arguments(settings),
        loss_type="grpo",
        num_generations=settings.group,
        max_completion_length=settings.max_tokens,
        temperature=settings.temperature,
        beta=settings.beta,
        disable_dropout=True,
        pad_to_multiple_of=None,
    )
    return FocalTrainer(
        job.tokenizer,
        settings,
        model=model,
        args=config,
        train_dataset=datasets.Dataset.from_dict(columns),
        # TRL needs a transformers tokenizer, but only for the ids that pad and stop.
        processing_class=transformers.AutoTokenizer.from_pretrained(job.start),
    )


def reinforce(job: Job, problems: Sequence[Problem], settings: Grpo) -> Outcome:
    trainer = make_trainer(job, problems, settings)
    trained = [weight for weight in trainer.model.parameters() if weight.requires_grad]
    before = [weight.detach().to("cpu", copy=True) for weight in trained]
    curves = job.train(trainer, "reward")
    write_rollouts(job.folder, trainer.rollouts, job.tokenizer.fingerprint)

    right = torch.tensor([rollout.right for rollout in trainer.rollouts]).view(-1, settings.group)
    moved = [(new.detach().cpu() - old).norm() for new, old in zip(trained, before, strict=True)]
    facts = {
        "rollouts": right.numel(),
        "right": int(right.sum()),
        "groups": len(right),
        "mixed_groups": int((right.any(dim=1) & ~right.all(dim=1)).sum()),
        "weight_change": float(torch.stack(moved).norm()),
    }
    summary = (
        "{right:,} of {rollouts:,} rollouts were right, and {mixed_groups:,} of {groups:,} groups "
        "had both right and wrong answers"
    ).format(**facts)
    if not trainer.has_learned:
        summary = f"nothing to learn from, as no rollout had an advantage: {summary}"
        return Outcome(summary, facts, curves, changed=False)
    job.save(trainer)
    return Outcome(f"{summary}; the weights moved by {facts['weight_change']:.3g}", facts, curves)
