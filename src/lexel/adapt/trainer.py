"""What the training stages share, and supervised training on transformers' `Trainer`."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

import lexel
from lexel._support.hardware import on_gpu
from lexel.adapt import networks
from lexel.adapt.examples import Pretraining, Row
from lexel.adapt.recipe import Network, Schedule
from lexel.errors import InputError
from lexel.runs.journal import Outcome, Progress

_WARM_UP = 0.1  # the share of the steps in which the learning rate rises
_BETAS = (0.9, 0.99)
_REPORT_SECONDS = 30

Rows = Sequence[Row] | Pretraining


@dataclass(frozen=True)
class Job:
    """One stage's training: from the model in `start` to a new one in `folder`."""

    start: Path
    folder: Path
    tokenizer: "lexel.Tokenizer"
    network: Network
    seed: int
    progress: Progress

    def load(self) -> Any:
        transformers.set_seed(self.seed)
        dtype = networks.dtype_of(self.network, training=True)
        return networks.load(self.start, dtype, self.tokenizer)

    def with_adapters(self, model: Any) -> Any:
        if not (rank := self.network.lora_rank):
            return model
        config = peft.LoraConfig(
            task_type="CAUSAL_LM", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
        )
        return peft.get_peft_model(model, config)

    def arguments(self, schedule: Schedule) -> dict[str, Any]:
        """The options of a transformers or TRL trainer."""
        return {
            "output_dir": str(self.folder),
            "max_steps": schedule.steps,
            "learning_rate": schedule.learning_rate,
            "warmup_steps": int(schedule.steps * _WARM_UP),
            "per_device_train_batch_size": schedule.batch,
            "gradient_accumulation_steps": schedule.accumulate,
            "bf16": networks.computes_in_bfloat16(self.network),
            "activation_checkpointing": on_gpu() or bool(self.network.lora_rank),
            "use_cpu": not on_gpu(),
            "dataloader_pin_memory": on_gpu(),
            "seed": self.seed,
            "logging_steps": 1,
            "logging_nan_inf_filter": False,
            "save_strategy": "no",
            "disable_tqdm": True,
        }

    def train(self, trainer: Any, curve: str) -> dict[str, list[float]]:
        """Train, and give the logged value called `curve` at each step."""
        if trainer.args.world_size > 1 or trainer.args.n_gpu > 1:
            raise InputError("adapting runs on one device; choose it with CUDA_VISIBLE_DEVICES")
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.add_callback(watcher := _Watcher(curve, self.progress))
        trainer.train()
        return {curve: watcher.values}

    def save(self, trainer: Any) -> None:
        model = trainer.accelerator.unwrap_model(trainer.model, keep_fp32_wrapper=False)
        if isinstance(model, peft.PeftModel):
            model = model.merge_and_unload()
        dtype = networks.dtype_of(self.network, training=True)
        networks.save(model.to(dtype), self.tokenizer, self.folder)


def supervise(
    job: Job, rows: Rows, schedule: Schedule, *, only_ids: Sequence[int] | None = None
) -> Outcome:
    learner = Learner(job, job.load(), schedule, only_ids)
    outcome = learner.learn(rows)
    job.save(learner.trainer)
    return outcome


class Learner:
    """Learns the labels of rows. With `only_ids`, nothing moves but those tokens' own weights."""

    def __init__(
        self, job: Job, model: Any, schedule: Schedule, only_ids: Sequence[int] | None = None
    ) -> None:
        self._job, self._schedule = job, schedule
        tables = {model.get_input_embeddings().weight, model.get_output_embeddings().weight}
        self._model = job.with_adapters(model) if only_ids is None else model.requires_grad_(False)
        for table in tables:
            table.data = table.data.float()
            table.requires_grad_()
            if only_ids is not None:
                is_free = torch.zeros(len(table), 1, device=table.device)
                is_free[list(only_ids)] = 1
                table.register_hook(is_free.mul)  # it zeroes the gradient of every other row

    def learn(
        self, rows: Rows, groups: Sequence[dict[str, Any]] = (), callbacks: Sequence[Any] = ()
    ) -> Outcome:
        """`groups` are Adam's, for the weights that do not go by the schedule's learning rate."""
        job, schedule = self._job, self._schedule
        grouped = {weight for group in groups for weight in group["params"]}
        rest = [one for one in self._model.parameters() if one.requires_grad and one not in grouped]
        optimizer = torch.optim.Adam(
            [{"params": rest}, *groups], schedule.learning_rate, _BETAS, fused=True
        )
        # Rows of similar length share a batch, so that little of it is padding.
        order = "random" if isinstance(rows, Pretraining) else "group_by_length"
        options = job.arguments(schedule) | {"train_sampling_strategy": order}
        self.trainer = transformers.Trainer(
            self._model,
            transformers.TrainingArguments(**options),
            data_collator=DataCollatorForLanguageModeling(job.tokenizer.eos_id or 0),
            train_dataset=rows,
            callbacks=list(callbacks),
            optimizers=(optimizer, None),
        )
        curves = job.train(self.trainer, "loss")
        tokens = sum(len(rows[number]["input_ids"]) for number in range(len(rows)))
        summary = f"{schedule.steps:,} steps on {len(rows):,} rows of {tokens:,} tokens in all"
        return Outcome(summary, {"rows": len(rows), "tokens": tokens}, curves)


class _Watcher(transformers.TrainerCallback):  # type: ignore[misc]
    """Keeps one logged value of each step, reports it now and then, and stops a diverged run."""

    def __init__(self, name: str, progress: Progress) -> None:
        self.values: list[float] = []
        self._name, self._progress, self._reported = name, progress, time.monotonic()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **_: Any) -> None:
        if self._name not in logs:  # the summary at the end
            return
        step = f"step {state.global_step:,} of {state.max_steps:,}"
        if not math.isfinite(float(logs["loss"]) + float(logs["grad_norm"])):
            raise InputError(f"training diverged at {step}; lower this stage's learning_rate")
        self.values.append(round(float(logs[self._name]), 4))
        if time.monotonic() - self._reported > _REPORT_SECONDS:
            self._reported = time.monotonic()
            self._progress(f"  {step}, {self._name} {self.values[-1]:.3f}")
