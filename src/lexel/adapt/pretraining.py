"""Continued pretraining (CPT), of the transplanted model or of the original as a control."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import transformers

from lexel.adapt.exam import digest
from lexel.adapt.examples import Pretraining
from lexel.adapt.recipe import Cpt
from lexel.adapt.resources import HeldOut
from lexel.adapt.scores import TorchSubject, bits_per_byte
from lexel.adapt.trainer import Job, Learner, supervise
from lexel.adapt.transplant import probes
from lexel.adapt.transplant.resizing import untie
from lexel.adapt.whitening import whitened
from lexel.runs.journal import Outcome

_MEASURED_AT = (1 / 64, 1 / 16, 1 / 4)  # shares of the steps
_SHORT = 256  # tokens; up to this, a CPU is faster with plain attention


def pretrain(
    job: Job, rows: Pretraining, cpt: Cpt, built: Sequence[int], domains: Sequence[HeldOut]
) -> Outcome:
    """Train the whole model, and measure it on the way. `built` are the ids with new rows."""
    if not (rate := cpt.vocabulary_learning_rate):
        return supervise(job, rows, cpt)
    untie(model := job.load())
    if model.device.type == "cpu" and cpt.length <= _SHORT:
        model.set_attn_implementation("eager")
    count = min(len(rows), probes.states_needed(model) // cpt.length + 1)
    with torch.no_grad():
        ids = [id for number in range(count) for id in rows[number]["input_ids"]]
        states = probes.read(model, torch.tensor(ids), probes.states_needed(model)).states
    head, embeddings = model.get_output_embeddings(), model.get_input_embeddings()
    learner = Learner(job, model, cpt)
    # A large epsilon keeps Adam from magnifying the faint gradients of tokens that did not occur.
    epsilon = 0.3 / (cpt.batch * cpt.accumulate * cpt.length)
    groups = [
        {"params": [head.weight], "lr": rate, "eps": epsilon},
        {"params": [embeddings.weight], "lr": rate},
    ]
    curve = _Curve(job, cpt, domains)
    with whitened(head, states, built):
        outcome = learner.learn(rows, groups, [curve])
    job.save(learner.trainer)
    facts = {"curve": curve.points, "curve_passages": digest(list(domains))}
    return replace(outcome, facts=outcome.facts | facts)


class _Curve(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self, job: Job, cpt: Cpt, domains: Sequence[HeldOut]) -> None:
        self.points: list[dict[str, Any]] = []
        self._job, self._cpt, self._domains = job, cpt, domains

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        job, cpt = self._job, self._cpt
        steps = (int(cpt.steps * share) for share in _MEASURED_AT)
        if not self._domains or state.global_step not in steps:
            return
        subject = TorchSubject(model.eval(), job.tokenizer.vocab_size)
        bits = bits_per_byte(subject, job.tokenizer, self._domains)
        model.train()
        tokens = state.global_step * cpt.batch * cpt.accumulate * cpt.length
        self.points.append({"tokens": tokens, "bits_per_byte": bits})
        job.progress(f"  {tokens:,} tokens, {sum(bits.values()) / len(bits):.3f} bits per byte")
