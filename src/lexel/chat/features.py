"""Turning a record into the columns that a trainer learns from, for `Dataset.map`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lexel.chat.render.prompt import Prompt
from lexel.chat.request import ChatRequest, read_request
from lexel.chat.shapes import SHAPE_FIELDS, Record, announce, is_message, without_padding
from lexel.errors import InputError
from lexel.healing.prefixes import common_length

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Features:
    encode: Callable[..., Prompt]  # `Chat.encode`
    max_tokens: int | None
    options: Mapping[str, Any]
    _said: set[str] = field(default_factory=set, compare=False)  # so that nothing is said twice

    def __reduce__(self) -> tuple[Any, ...]:
        # `datasets` finds its cache by the pickle, which therefore must not change with use.
        return Features, (self.encode, self.max_tokens, self.options)

    def __call__(self, record: Record) -> dict[str, Any]:
        if not _is_batch(record):
            return self._columns(record)
        rows = zip(*record.values(), strict=True)
        made = [self._columns(dict(zip(record, row, strict=True))) for row in rows]
        return {name: [columns[name] for columns in made] for name in made[0]}

    def _columns(self, record: Record) -> dict[str, Any]:
        request = _unpadded(read_request(record))
        if request.example.rejected is None and record.get("chosen") and record.get("rejected"):
            raise InputError(
                "the record fits two shapes, messages and preference pairs; drop the columns of one"
            )
        if self._is_first(request.example.shape):
            announce(request.example.shape, "the records")
        options = request.options(self.options)
        if request.example.rejected is not None:
            return self._pair(request, options)
        prompt = self.encode(request.messages, max_tokens=self.max_tokens, **options)
        if not any(prompt.assistant_mask) and self._is_first("no answer"):
            _log.warning(
                "a record has no answer%s, so it teaches nothing; drop such records with "
                '.filter(lambda row: max(row["labels"]) >= 0)',
                f" in its first {self.max_tokens:,} tokens" if self.max_tokens else "",
            )
        return {"input_ids": prompt.ids, "labels": prompt.labels}

    def _pair(self, request: ChatRequest, options: dict[str, Any]) -> dict[str, Any]:
        """TRL's `DPOTrainer` reads the messages, and its collator reads the ids."""
        pair = request.example
        opened = {"add_generation_prompt": True, "continue_final_message": False}
        asked = self.encode(pair.prompt, max_tokens=self.max_tokens, **options | opened).ids
        chosen, rejected = (
            self.encode([*pair.prompt, *answer], max_tokens=self.max_tokens, **options).ids
            for answer in (pair.answer, pair.rejected or ())
        )
        # A template may write the start of a turn otherwise once the turn is there.
        shared = common_length([asked, chosen, rejected])
        columns: dict[str, Any] = {"prompt": pair.prompt, "chosen": pair.answer}
        columns |= {"rejected": pair.rejected, "prompt_ids": chosen[:shared]}
        columns |= {"chosen_ids": chosen[shared:], "rejected_ids": rejected[shared:]}
        # The trainer must render the messages as they were rendered here.
        if self.options.get("tools"):
            columns["tools"] = options["tools"]
        if self.options.get("thinking") is not None:
            columns["chat_template_kwargs"] = {"enable_thinking": options["thinking"]}
        if "chat_template_kwargs" in columns or self.options.get("variables"):
            columns.setdefault("chat_template_kwargs", {}).update(options["variables"])
        return columns

    def _is_first(self, remark: str) -> bool:
        is_new = remark not in self._said
        self._said.add(remark)
        return is_new


def _is_batch(record: object) -> bool:
    """Whether this is what `map(batched=True)` passes: a list of values under each name."""
    if not isinstance(record, Mapping):
        return False
    columns = [record[name] for name in SHAPE_FIELDS if name in record]
    return (
        all(isinstance(column, list) and column for column in columns)
        and any(isinstance(column[0], str | list) for column in columns)
        and all(isinstance(column, list) for column in record.values())
    )


def _unpadded(request: ChatRequest) -> ChatRequest:
    """Without the nulls that a table adds. Messages whose keys differ were not padded."""

    def clean(messages: Sequence[Any]) -> Any:
        keys = {frozenset(one) for one in messages if is_message(one)}
        return messages if len(keys) > 1 else without_padding(list(messages))

    old = request.example
    rejected = old.rejected and clean(old.rejected)
    example = replace(old, prompt=clean(old.prompt), answer=clean(old.answer), rejected=rejected)
    tools, variables = without_padding([request.tools, request.variables])
    return replace(request, example=example, tools=tools, variables=variables)
