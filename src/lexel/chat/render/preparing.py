"""Making the two copies of each message that a template runs on.

The plain copy has shields in text that looks like a marker. The traced copy also has marks, which
say where the message and each of its calls end up. `notes` defines these words.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from lexel.chat.messages import Call, Message
from lexel.chat.render.bound_template import BoundTemplate
from lexel.chat.render.chat_options import Options, Variables
from lexel.chat.render.notes import CUT, SHIELD, TRACER, mark, mark_key, with_tracers
from lexel.chat.syntaxes import style_of
from lexel.errors import InputError, UnsupportedError, located

_OPEN, _CLOSE, _FIRST_CALL = 0, 1, 2  # the places of a message's marks
UNNAMED = f"unnamed{SHIELD}"  # the name of a sampled call that neither its result nor its ids give


class _Traced(dict[str, Any]):
    """A traced copy. Templates compare messages, so it is equal where the plain copy is."""

    __slots__ = ("_plain",)

    def __init__(self, plain: dict[str, Any], **marked: Any) -> None:
        dict.__init__(self, plain, **marked)
        self._plain = plain

    def __eq__(self, other: object) -> bool:
        return self._plain == getattr(other, "_plain", other)

    def __ne__(self, other: object) -> bool:
        return not self == other


@dataclass(slots=True)
class Prepared:
    message: Message
    plain: dict[str, Any]
    traced: dict[str, Any]
    content_keys: tuple[str, ...]  # of the marks around its text, of which one must come out
    call_keys: tuple[str, ...] = ()
    shielded: str | None = None  # the text between those marks, unless it is trusted


class Preparer:
    """`flags` has the latest mode flags of the system and of the user, which set the mode."""

    def __init__(self, bound: BoundTemplate, options: Options, **flags: str) -> None:
        self.bound = bound
        self.options = options
        self.variables = Variables(options, bound.markers.named, bound.shield)
        self.behaviour = bound.behaviour(self.variables, flags)
        style = style_of(self.variables.with_tools, options.tool_style)
        # For the calls that the template does not write itself.
        self.call_syntax = self.behaviour.calls.taught.get(style)

    def prepare(self, message: Message, *, continued: bool = False) -> Prepared:
        """A `continued` message ends with a note at which the prompt will be cut."""
        trusted = message.role in self.options.trusted
        shield = self.bound.shield
        fields = {k: v if trusted else shield.data(v) for k, v in message.extras.items()}
        fields["role"] = self.bound.roles[message.role]
        prepare = self._reply if message.role == "assistant" else self._input
        prepared = prepare(message, fields, trusted, f"{CUT} " * continued)
        if message.extras and not trusted:
            others = message.extras.keys() - {"role", "content"}
            prepared.traced.update({name: with_tracers(fields[name]) for name in others})
        return prepared

    def stand_in(self, sampled: Message, calls: Sequence[Call]) -> Message:
        """What the template is shown of a sampled reply, whose text the ids then replace.

        Before tools' results it has `calls`, from which templates name or number them.
        """
        handling = self.behaviour.calls
        calls = calls[: handling.most_calls]
        if calls and handling.is_left_to_write(self.call_syntax):
            return replace(sampled, content=None, calls=tuple(calls))
        return replace(sampled, content="sampled")

    def _input(self, message: Message, fields: dict[str, Any], trusted: bool, cut: str) -> Prepared:
        shield, flags = self.bound.shield, self.bound.flags
        keys = mark_key(message.index, _OPEN), mark_key(message.index, _CLOSE)
        if not isinstance(message.content, str):
            result = message.content if trusted else shield.data(message.content)
            plain = {**fields, "content": result}
            marked = _marked_result(result if trusted else with_tracers(result), keys[0])
            return Prepared(message, plain, _Traced(plain, content=marked), keys[:1])

        # The marks go inside whatever a template may trim: whitespace, and flags at the end.
        text = flags.veiled(message.content if trusted else shield.text(message.content))
        end = len(flags.before_trailing(text))
        start = min(end, len(text) - len(text.lstrip()))
        plain = {**fields, "content": text + cut}
        traced = _Traced(plain, content=_marked(text + cut, start, end, keys))
        return Prepared(message, plain, traced, keys, (), None if trusted else text[start:end])

    def _reply(self, message: Message, fields: dict[str, Any], trusted: bool, cut: str) -> Prepared:
        handling = self.behaviour.calls
        fields |= self.behaviour.reply_fields
        text = self._text_with_reasoning(message, fields, trusted)
        passes_calls = message.calls and handling.is_left_to_write(self.call_syntax)
        if message.calls and not passes_calls:
            calls = "\n".join(self._written(message, call, trusted) for call in message.calls)
            text += calls if not text or text.endswith("\n") else f"\n{calls}"

        # Templates cut old reasoning off, so the marks go around what follows it.
        start = len(text) - len(self.behaviour.reasoning.syntax.read(text)[1].lstrip())
        end = max(start, len(text.rstrip()))
        text += cut
        keys = mark_key(message.index, _OPEN), mark_key(message.index, _CLOSE)
        plain = {**fields, "content": text.replace(TRACER, "")}
        shielded = None if trusted else text[start:end].replace(TRACER, "")
        if not passes_calls:
            traced = _Traced(plain, content=_marked(text, start, end, keys))
            return Prepared(message, plain, traced, keys, (), shielded)

        if message.content is None and not text:
            plain = {**fields, **handling.no_content}
        given = list(map(handling.for_template, message.calls))
        plain["tool_calls"] = given = given if trusted else self.bound.shield.data(given)
        call_keys = tuple(mark_key(message.index, _FIRST_CALL + n) for n in range(len(given)))
        marked = map(_marked_call, given if trusted else with_tracers(given), call_keys)
        traced = _Traced(plain, tool_calls=list(marked))
        if start == end:
            return Prepared(message, plain, traced, (), call_keys)
        traced["content"] = _marked(text, start, end, keys)
        return Prepared(message, plain, traced, keys, call_keys, shielded)

    def _text_with_reasoning(self, message: Message, fields: dict[str, Any], trusted: bool) -> str:
        """The assistant's content. Reasoning that the template reads apart goes into `fields`."""
        handling = self.behaviour.reasoning
        shield = self.behaviour.boundary_shield
        text = message.content if isinstance(message.content, str) else ""
        text = text if trusted else shield.text(text)
        if message.reasoning is None:
            return text
        if message.reasoning and handling.place == "none" and self.options.thinking is not False:
            raise UnsupportedError(
                f"{message.place}: the chat template has no place for reasoning; "
                "remove it, or pass thinking=False to leave it out"
            )
        reasoning = message.reasoning if trusted else shield.text(message.reasoning)
        text, more = handling.for_template(reasoning, text)
        fields |= more
        return text

    def _written(self, message: Message, call: Call, trusted: bool) -> str:
        if (syntax := self.call_syntax) is None:
            raise UnsupportedError(
                f"{message.place}: the chat template leaves out the tool call {call.name!r:.60}, "
                "and has no syntax for calls that Lexel knows"
            )
        try:
            body = syntax.write(call.name, call.arguments)
        except InputError as error:
            raise located(error, f"{message.place}: the call to {call.name!r:.60}") from None
        body = body if trusted else with_tracers(self.bound.shield.text(body))
        return syntax.head + syntax.padding + body + syntax.padding + syntax.tail


def _marked(text: str, start: int, end: int, keys: tuple[str, str]) -> str:
    return f"{text[:start]}{mark(keys[0])}{text[start:end]}{mark(keys[1])}{text[end:]}"


def _marked_call(call: dict[str, Any], key: str) -> dict[str, Any]:
    return {**call, "function": {**call["function"], "name": call["function"]["name"] + mark(key)}}


def _marked_result(result: Any, key: str) -> Any:
    """A tool's result with a mark in each of its texts, since a template may take just one."""
    if isinstance(result, list):
        return [_marked_result(item, key) for item in result]
    if not isinstance(result, dict):
        return f"{result}{mark(key)}"
    texts = {k: v + mark(key) for k, v in result.items() if isinstance(v, str)}
    return {**result, **texts} if texts else {**result, mark(key): ""}
