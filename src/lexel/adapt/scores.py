"""Gate 1's measurements of one model, the subject, whether transformers or llama.cpp runs it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import lexel
from lexel.adapt.gate import Answers, Scores
from lexel.adapt.problems import Problem, ProblemSet
from lexel.adapt.recipe import Problems
from lexel.adapt.resources import HeldOut, Resources
from lexel.adapt.rewards import Verdict, judge
from lexel.adapt.transplant.resizing import opening
from lexel.assistant.backends.backend import default_threads
from lexel.chat import Chat
from lexel.errors import InputError
from lexel.formats.gguf.metadata import read_metadata
from lexel.tokenizer import runtime_of

_BATCH = 32  # questions that are answered together


@dataclass(frozen=True)
class TorchSubject:
    model: Any
    vocab_size: int  # the tokenizer's; the model may score ids of padding past it

    @property
    def context(self) -> int:
        return getattr(self.model.config, "max_position_embeddings", None) or 1 << 20

    def surprise(self, ids: list[int]) -> list[float]:
        """The loss, in nats, at each id after the first."""
        row = torch.tensor(ids, device=self.model.device)
        with torch.inference_mode():
            logits = self.model(row[None, :-1], use_cache=False).logits[0]
            losses = torch.nn.functional.cross_entropy(logits.float(), row[1:], reduction="none")
        return list(losses.tolist())

    def replies(
        self, prompts: Sequence[list[int]], max_tokens: int, stop_ids: Sequence[int]
    ) -> list[list[int]]:
        """The greedy reply to each prompt, up to and with its first stop id."""
        unused = range(self.vocab_size, self.model.config.vocab_size)
        # Replace the model's own settings, or `generate` would apply their penalties too.
        self.model.generation_config = transformers.GenerationConfig(
            max_new_tokens=max_tokens,
            eos_token_id=list(stop_ids) or None,
            pad_token_id=0,
            suppress_tokens=list(unused) or None,
        )
        replies = []
        for start in range(0, len(prompts), _BATCH):
            rows = [torch.tensor(ids) for ids in prompts[start : start + _BATCH]]
            padded = torch.nn.utils.rnn.pad_sequence(rows, True, -1, "left").to(self.model.device)
            whole = self.model.generate(padded.clamp(min=0), attention_mask=(padded >= 0).long())
            for ids in whole[:, padded.shape[1] :].tolist():
                ends = [place + 1 for place, id in enumerate(ids) if id in stop_ids]
                replies.append(ids[: ends[0]] if ends else ids)
        return replies


class LlamaSubject:
    """The same for a GGUF file, on the back end that `lexel chat` runs it with."""

    def __init__(self, path: Path) -> None:
        from lexel.assistant.backends.llama_cpp import MIN_BATCH, LlamaBackend

        self._backend = LlamaBackend(path, read_metadata(path), None, default_threads())
        self._batch, self.context = MIN_BATCH, self._backend.context

    def surprise(self, ids: list[int]) -> list[float]:
        self._backend.rewind(0)
        losses = []
        for start in range(0, len(ids) - 1, self._batch):
            part = ids[start : start + self._batch + 1]
            logits = self._backend.read_each(part[:-1])
            logits -= logits.max(axis=1, keepdims=True)
            chosen = logits[np.arange(len(logits)), part[1:]]
            losses += (np.log(np.exp(logits).sum(axis=1)) - chosen).tolist()
        return losses

    def replies(
        self, prompts: Sequence[list[int]], max_tokens: int, stop_ids: Sequence[int]
    ) -> list[list[int]]:
        replies = []
        for prompt in prompts:
            self._backend.rewind(0)
            for start in range(0, len(prompt), self._batch):
                logits = self._backend.read(prompt[start : start + self._batch])
            reply = [int(logits.argmax())]
            while len(reply) < max_tokens and reply[-1] not in stop_ids:
                reply.append(int(self._backend.read(reply[-1:]).argmax()))
            replies.append(reply)
        return replies


Subject = TorchSubject | LlamaSubject


def measure(subject: Subject, tokenizer: "lexel.Tokenizer", resources: Resources) -> Scores:
    asked = [problems for problems in resources.problems if problems.test]
    # The original model is asked with thinking off, or it would spend its few tokens reasoning.
    thinking = None if tokenizer is resources.tokenizer else False
    return Scores(
        bits_per_byte(subject, tokenizer, resources.domains),
        {some.settings.name: _answers(subject, tokenizer, some, thinking) for some in asked},
    )


def bits_per_byte(
    subject: Subject, tokenizer: "lexel.Tokenizer", domains: Sequence[HeldOut]
) -> dict[str, float]:
    """The loss in each domain. A passage follows a line break, so its first token is scored too."""
    runtime, before = runtime_of(tokenizer), opening(tokenizer)
    found = {}
    for domain in domains:
        nats = 0.0
        for passage in domain.passages:
            ids = before + runtime.encode_part(passage, plain=True, at_start=False)
            _check_fit(subject, len(ids), f"passage_bytes for {domain.name}")
            nats += sum(subject.surprise(ids)[len(before) - 1 :])
        if not math.isfinite(nats):
            raise InputError(f"the model's loss on {domain.name} is {nats}; its weights are broken")
        size = sum(len(passage.encode()) for passage in domain.passages)
        found[domain.name] = nats / math.log(2) / size
    return found


def verdicts(
    subject: Subject,
    tokenizer: "lexel.Tokenizer",
    problems: Sequence[Problem],
    settings: Problems,
    thinking: bool | None = None,
) -> list[Verdict]:
    """The verdict on the greedy reply to each problem."""
    chat = Chat(tokenizer) if runtime_of(tokenizer).settings.chat_templates else None

    def prompt(problem: Problem) -> list[int]:
        if chat is None:  # an original that was never tuned for chat
            return tokenizer.encode(f"Question: {problem.question}\nAnswer:", plain=True)
        return chat.encode(problem.asked, thinking=thinking, add_generation_prompt=True).ids

    prompts = [prompt(problem) for problem in problems]
    longest = max(map(len, prompts)) + settings.max_tokens
    _check_fit(subject, longest, f"max_tokens for {settings.name}")
    replies = subject.replies(prompts, settings.max_tokens, tokenizer.stop_ids)
    return [judge(ids, one.answer, tokenizer) for ids, one in zip(replies, problems, strict=True)]


def _answers(
    subject: Subject, tokenizer: "lexel.Tokenizer", problems: ProblemSet, thinking: bool | None
) -> Answers:
    judged = verdicts(subject, tokenizer, problems.test, problems.settings, thinking)
    return Answers(
        questions=len(judged),
        accuracy=sum(verdict.right for verdict in judged) / len(judged),
        well_tagged=sum(verdict.well_tagged for verdict in judged) / len(judged),
        first_question=problems.test[0].question,
        first_reply=judged[0].text,
    )


def _check_fit(subject: Subject, tokens: int, setting: str) -> None:
    if tokens > subject.context:
        raise InputError(f"the model reads {subject.context:,} tokens at most; lower {setting}")
