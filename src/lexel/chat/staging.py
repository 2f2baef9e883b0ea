"""Messages as a template is given them: once shielded, and once with marks as well."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from lexel.chat.dialect import Dialect
from lexel.chat.guard import Flags, Guard
from lexel.chat.messages import REASONING_KEYS, Call, Message
from lexel.chat.syntaxes.call_syntax import CallSyntax
from lexel.chat.tracing import CUT, SHIELD, TRACER, key, mark, with_tracers
from lexel.errors import InputError, UnsupportedError

OPEN, CLOSE, FIRST_CALL = 0, 1, 2  # the places of a message's marks
UNNAMED = f"unnamed{SHIELD}"


class Aligned(dict[str, Any]):
    """A marked message. Templates compare messages, and must find twins equal as before."""

    __slots__ = ("_plain",)
    _plain: dict[str, Any]

    def __eq__(self, other: object) -> bool:
        return self._plain == getattr(other, "_plain", other)

    def __ne__(self, other: object) -> bool:
        return not self == other


@dataclass(slots=True)
class Staged:
    message: Message
    plain: dict[str, Any]
    traced: Aligned
    content_keys: tuple[str, ...]  # the marks around its text, of which one must come out
    call_keys: tuple[str, ...] = ()
    guarded: str | None = None  # the text between those marks, unless it is trusted


@dataclass(frozen=True)
class Stage:
    """How messages are prepared for one template in one mode."""

    dialect: Dialect
    flags: Flags
    guard: Guard
    turn_guard: Guard  # for the assistant's own text
    trusted: Collection[str]
    renamed_roles: Mapping[str, str]  # the name to give a role that the template does not know
    call_syntax: CallSyntax | None  # for the calls that the template does not write itself
    thinking: bool | None

    @property
    def passes_calls(self) -> bool:
        """Whether the template is left to write calls; none writes them as Python."""
        return self.dialect.calling.written and not (self.call_syntax and self.call_syntax.is_code)

    def staged(self, message: Message, *, continued: bool = False) -> Staged:
        trusted = message.role in self.trusted
        fields = {k: v if trusted else self.guard.data(v) for k, v in message.extras.items()}
        fields["role"] = self.renamed_roles.get(message.role, message.role)
        if message.role == "assistant":
            staged = self._reply(message, fields, trusted, continued)
        else:
            staged = self._input(message, fields, trusted, continued)
        if message.extras and not trusted:
            others = message.extras.keys() - {"role", "content"}
            staged.traced.update({name: with_tracers(fields[name]) for name in others})
        return staged

    def _input(
        self, message: Message, fields: dict[str, Any], trusted: bool, continued: bool
    ) -> Staged:
        keys = key(message.index, OPEN), key(message.index, CLOSE)
        if not isinstance(message.content, str):
            result = message.content if trusted else self.guard.data(message.content)
            plain = {**fields, "content": result}
            marked = _with_mark(result if trusted else with_tracers(result), keys[0])
            return Staged(message, plain, _traced(plain, content=marked), keys[:1])

        text = self.flags.veiled(message.content if trusted else self.guard.text(message.content))
        end = len(self.flags.before_trailing(text))
        start = min(end, len(text) - len(text.lstrip()))
        text += f"{CUT} " * continued
        plain = {**fields, "content": text}
        traced = _traced(plain, content=_marked(text, start, end, keys))
        return Staged(message, plain, traced, keys, (), None if trusted else text[start:end])

    def _reply(
        self, message: Message, fields: dict[str, Any], trusted: bool, continued: bool
    ) -> Staged:
        def own(text: str) -> str:
            return text if trusted else self.turn_guard.text(text)

        calling, thinking = self.dialect.calling, self.dialect.thinking
        opening, closing = thinking.tags
        text = own(message.content) if isinstance(message.content, str) else ""
        inline = text.rpartition(closing)[0].strip().removeprefix(opening).strip()
        is_repeated = bool(message.reasoning) and inline == own(message.reasoning or "").strip()
        if message.reasoning is not None and thinking.place == "field":
            fields |= dict.fromkeys(REASONING_KEYS, own(message.reasoning))
        elif message.reasoning and self.thinking is not False and thinking.place == "none":
            raise UnsupportedError(
                f"{message.place}: the chat template has no place for reasoning; "
                "remove it, or pass thinking=False to leave it out"
            )
        elif message.reasoning and thinking.place == "content" and not is_repeated:
            opening = "" if thinking.opened_in_turn else f"{opening}\n"
            reasoning = own(message.reasoning).strip("\n")
            text = f"{opening}{reasoning}\n{closing}\n{text}"
        if message.calls and not self.passes_calls:
            calls = "\n".join(self._written(message, call, trusted) for call in message.calls)
            text += calls if not text or text.endswith("\n") else f"\n{calls}"

        # Templates cut old reasoning off, so the marks go around what follows it.
        start = len(text) - len(text.rpartition(closing)[2].lstrip())
        end = max(start, len(text.rstrip()))
        text += f"{CUT} " * continued
        keys = key(message.index, OPEN), key(message.index, CLOSE)
        plain = {**fields, "content": text.replace(TRACER, "")}
        guarded = None if trusted else text[start:end].replace(TRACER, "")
        if not (message.calls and self.passes_calls):
            traced = _traced(plain, content=_marked(text, start, end, keys))
            return Staged(message, plain, traced, keys, (), guarded)

        if message.content is None and not text:
            plain = {**fields, "content": calling.no_content[0]} if calling.no_content else fields
        call_keys = tuple(key(message.index, FIRST_CALL + n) for n in range(len(message.calls)))
        plain["tool_calls"] = given = [self._given(call, trusted) for call in message.calls]
        marked = map(_marked_call, given if trusted else with_tracers(given), call_keys)
        traced = _traced(plain, tool_calls=list(marked))
        if start == end:
            return Staged(message, plain, traced, (), call_keys)
        traced["content"] = _marked(text, start, end, keys)
        return Staged(message, plain, traced, keys, call_keys, guarded)

    def _given(self, call: Call, trusted: bool) -> dict[str, Any]:
        as_text = call.written is not None and self.dialect.calling.takes_text
        function = {"name": call.name, "arguments": call.written if as_text else call.arguments}
        given = {**call.given, "function": {**call.given.get("function", {}), **function}}
        given.setdefault("type", "function")
        if not trusted:
            given = self.guard.data(given)
        return given

    def _written(self, message: Message, call: Call, trusted: bool) -> str:
        if (syntax := self.call_syntax) is None:
            raise UnsupportedError(
                f"{message.place}: the chat template leaves out the tool call {call.name!r:.60}, "
                "and has no syntax for calls that Lexel knows"
            )
        try:
            body = syntax.checked_body(call.name, call.arguments)
        except InputError as error:
            raise InputError(f"{message.place}: {error}") from None
        body = body if trusted else with_tracers(self.guard.text(body))
        return syntax.opening + syntax.padding + body + syntax.padding + syntax.closing


def stand_in(sampled: Message, result: Message | None) -> Message:
    """What the template is shown of a sampled reply, whose text the ids then replace.

    Before a tool's `result` it is a call, from which some templates take the result's name.
    """
    if result is None:
        return replace(sampled, content="sampled")
    name, id = result.extras.get("name"), result.extras.get("tool_call_id", "sampled00")
    call = Call(name if isinstance(name, str) else UNNAMED, {}, None, {"id": id})
    return replace(sampled, content=None, calls=(call,))


def _marked(text: str, start: int, end: int, keys: tuple[str, str]) -> str:
    return f"{text[:start]}{mark(keys[0])}{text[start:end]}{mark(keys[1])}{text[end:]}"


def _marked_call(call: dict[str, Any], name: str) -> dict[str, Any]:
    return {**call, "function": {**call["function"], "name": call["function"]["name"] + mark(name)}}


def _traced(plain: dict[str, Any], **marked: Any) -> Aligned:
    traced = Aligned(plain, **marked)
    traced._plain = plain
    return traced


def _with_mark(result: Any, name: str) -> Any:
    """A tool's result with a mark in each of its texts, since a template may take just one."""
    if isinstance(result, list):
        return [_with_mark(item, name) for item in result]
    if not isinstance(result, dict):
        return f"{result}{mark(name)}"
    texts = {k: v + mark(name) for k, v in result.items() if isinstance(v, str)}
    return {**result, **texts} if texts else {**result, mark(name): ""}
