"""Holding a reply to a format or to its tools' schemas, with llguidance."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np

from lexel.assistant.generate import grammars
from lexel.assistant.options import Options
from lexel.chat import ToolCall
from lexel.chat.messages import schema_of
from lexel.chat.parse.reply_format import ReplyFormat
from lexel.chat.syntaxes import with_json_arguments
from lexel.errors import InputError
from lexel.integrations import llguidance_tokenizer
from lexel.tokenizer import Tokenizer


@dataclass(frozen=True)
class Grammar:
    """A grammar that is known to compile."""

    source: str
    vocabulary: Any  # llguidance's

    @classmethod
    def compiled(
        cls, source: str, tokenizer: Tokenizer, end_ids: Iterable[int], place: str
    ) -> "Grammar":
        grammar = cls(source, _vocabulary(tokenizer, tuple(sorted(end_ids))))
        Matcher(grammar, place).allowed()
        return grammar


class Matcher:
    """Follows one reply through a grammar."""

    def __init__(self, grammar: Grammar, place: str = "the constraint") -> None:
        import llguidance

        self._matcher = llguidance.LLMatcher(grammar.vocabulary, grammar.source, log_level=0)
        self._place = place

    @property
    def is_done(self) -> bool:
        return bool(self._checked(self._matcher.is_stopped()))

    def allowed(self) -> Sequence[int]:
        biases = self._checked(self._matcher.compute_logit_bias())
        return cast(Sequence[int], np.flatnonzero(np.frombuffer(biases, np.uint8)))

    def forced(self) -> list[int]:
        """The ids that must come next, and so need no scores."""
        return list(self._checked(self._matcher.compute_ff_tokens()))

    def consume(self, id: int) -> None:
        self._checked(self._matcher.consume_token(id))

    def _checked(self, result: Any) -> Any:
        if self._matcher.is_error():
            reason = self._matcher.get_error().partition("\n")[0]
            raise InputError(f"cannot be enforced: {reason:.300}", place=self._place)
        return result


class Constraints:
    """All that one reply is held to. What cannot be enforced is refused as this is made."""

    def __init__(
        self, format: ReplyFormat, options: Options, tools: Sequence[Mapping[str, Any]]
    ) -> None:
        self._format = format
        self._schemas = {one["name"]: one for one in map(schema_of, tools) if "name" in one}
        self._strict = {name for name, one in self._schemas.items() if one.get("strict")}
        for name in self._strict:
            self._rule(name)
        choice, names = options.tool_choice, list(self._schemas)
        answer = grammars.answer_rule(options.response_format)
        if choice not in ("auto", "none"):
            if not names or choice not in (*names, "required"):
                known = f"the tools are {', '.join(names)}" if names else "there are no tools"
                raise InputError(f"tool_choice is {choice!r}, but {known}")
            answer, names = None, names if choice == "required" else [choice]
        elif not answer:
            names = []
        is_parallel = options.parallel_tool_calls and choice in ("auto", "required")
        # The grammar of all that follows the reasoning, if it has one, and the way to read that.
        self.grammar, self.format = self._of_answer(answer, names, is_parallel)

    def admits(self, call: ToolCall) -> bool:
        if call.name not in self._strict:
            return True
        from jsonschema import Draft202012Validator as Validator  # a grammar minds the keys' order

        checker = Validator(self._parameters(call.name), format_checker=Validator.FORMAT_CHECKER)
        return bool(checker.is_valid(call.arguments))

    def is_strict(self, name: str) -> bool:
        return name in self._strict

    def of_call(self, name: str) -> tuple[Grammar | None, ReplyFormat]:
        """The `grammar` and `format` of an answer that is one call to this tool."""
        return self._of_answer(None, [name], False)

    def _of_answer(
        self, answer: str | None, names: Sequence[str], is_parallel: bool
    ) -> tuple[Grammar | None, ReplyFormat]:
        format = self._format
        if not answer and not names:
            return None, format
        syntax, closing = with_json_arguments(format.expected_call)
        calls = {name: self._rule(name) for name in names}
        source = grammars.reply_grammar(format, answer, calls, syntax, closing, is_parallel)
        grammar = self._compiled(source, "response_format" if answer else "tool_choice")
        return grammar, replace(format, calls=[syntax]) if names else format

    def _rule(self, name: str) -> str:
        """A tool that is not strict is held to as much of its schema as can be enforced."""
        try:
            rule = grammars.json_rule(self._parameters(name), lenient=name not in self._strict)
            self._compiled(grammars.grammar_of(rule), f"the schema of {name:.60}")
        except InputError:
            if name in self._strict:
                raise
            return grammars.json_rule(grammars.ANY_OBJECT)
        return rule

    def _parameters(self, name: str) -> Any:
        schema = self._schemas[name].get("parameters") or {"additionalProperties": False}
        return {**schema, **grammars.ANY_OBJECT} if isinstance(schema, Mapping) else schema

    def _compiled(self, source: str, place: str) -> Grammar:
        return Grammar.compiled(source, self._format.tokenizer, self._format.end_ids, place)


@lru_cache(maxsize=4)
def _vocabulary(tokenizer: Tokenizer, end_ids: tuple[int, ...]) -> Any:
    return llguidance_tokenizer(tokenizer, stop_ids=end_ids)
