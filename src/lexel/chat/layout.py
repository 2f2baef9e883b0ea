"""Running a template on staged messages, and checking what it made of them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import Any

from lexel.chat.guard import Guard
from lexel.chat.jinja.template import Rendered, Template, TemplateError
from lexel.chat.messages import Sample
from lexel.chat.prompt import Layout, Markers
from lexel.chat.staging import UNNAMED, Stage, Staged
from lexel.chat.tracing import (
    CUT,
    SHIELD,
    SLOT,
    VEIL,
    Edit,
    alignment,
    edited,
    read_marks,
    read_tracers,
    without_notes,
)
from lexel.chat.turns import Turn, TurnFinder
from lexel.errors import InputError, UnsupportedError

Suspect = tuple[int, int, Guard]  # a range of outside text, and the markers that it may not give


@dataclass(frozen=True)
class Variables:
    """All that a template is given besides the messages."""

    plain: Mapping[str, Any]
    traced: Mapping[str, Any]
    tool_keys: Mapping[str, str]  # the mark of each tool, and how to name the tool
    now: datetime | None


@dataclass(frozen=True)
class Setting:
    """A template in one mode."""

    template: Template
    markers: Markers
    stage: Stage
    finder: TurnFinder | None
    in_parts: bool  # the template reads content only as a list of parts
    decode: Callable[[list[int]], str]


def lay_out(
    setting: Setting,
    staged: Sequence[Staged],
    variables: Variables,
    *,
    prompt: bool,
    continued: bool = False,
    masked: bool = True,
) -> Layout:
    def run(given: Mapping[str, Any], messages: list[Any]) -> Rendered:
        messages = as_parts(messages) if setting.in_parts else messages
        try:
            everything = {**given, "messages": messages, "add_generation_prompt": prompt}
            return setting.template.render(everything, now=variables.now)
        except TemplateError as error:
            raise TemplateError(without_notes(str(error))) from error.__cause__

    rendered = run(variables.plain, [one.plain for one in staged])
    text = rendered.text
    keys, pieces = read_marks(run(variables.traced, [one.traced for one in staged]).text)
    _check_nothing_is_left_out(staged, variables, set(keys), setting.stage)

    pieces, brackets = read_tracers(pieces)
    positions = list(accumulate(map(len, pieces[:-1])))
    unmarked = "".join(pieces)
    suspects = [(end - 1, end, setting.stage.guard) for end in brackets]
    suspects += _changed_contents(keys, pieces, positions, staged, setting.stage)
    forged = list(_forged_markers(unmarked, suspects, setting.markers))
    if unmarked != text:
        moved = alignment(unmarked, text, setting.markers.or_line_end)
        positions, forged = list(map(moved, positions)), list(map(moved, forged))
    edits: list[Edit] = [(at + 1, at + 1, SHIELD) for at in set(forged)]
    if VEIL in text:
        edits += [(*match.span(), "") for match in re.finditer(VEIL, text)]

    spans = rendered.generation_spans
    inferred = not setting.template.marks_generation
    samples = {one.message.index: one.message.sample for one in staged if one.message.sample}
    if samples or (masked and inferred):
        turns = _turns(setting, text, keys, positions, staged, prompt)
        if inferred:
            spans = [(turn.start, turn.end) for turn in turns.values()]
        samples = {number: samples[number] for number in turns if number in samples}
        for number, sample in samples.items():
            edits += _sample_edits(setting, text, turns[number], sample)
    if continued:
        cut = _cut(text, staged[-1])
        edits = [*(edit for edit in edits if edit[1] <= cut), (cut, len(text), "")]
    if edits:
        text, moved = edited(text, edits)
        spans = [(moved(start), moved(end)) for start, end in spans]
    if samples and UNNAMED in text:
        raise InputError('the chat template names each tool result; give tool messages a "name"')
    return Layout(text, spans, inferred, [sample.ids for sample in samples.values()])


def as_parts(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {**message, "content": [{"type": "text", "text": text}]}
        if isinstance(text := message.get("content"), str)
        else message
        for message in messages
    ]


def _check_nothing_is_left_out(
    staged: Sequence[Staged], variables: Variables, found: set[str], stage: Stage
) -> None:
    for one in staged:
        message = one.message
        if one.content_keys and found.isdisjoint(one.content_keys):
            if not one.call_keys:
                raise InputError(f"the chat template leaves out {message.place}")
            if not stage.dialect.calling.drops_old_content:
                raise InputError(
                    f"the chat template leaves out the text of {message.place}, "
                    "since it writes a message's tool calls or its text, not both"
                )
        if one.call_keys and not found.issuperset(one.call_keys):
            n = next(n for n, key in enumerate(one.call_keys) if key not in found)
            raise InputError(
                f"the chat template leaves out messages[{message.index}].tool_calls[{n}], "
                f"the call to {message.calls[n].name!r:.60}"
            )
    for key, tool in variables.tool_keys.items():
        if key not in found:
            flags = stage.flags.found(str(staged[0].message.content))
            cause = " because of /system_override" if "/system_override" in flags else ""
            raise InputError(f"the chat template leaves out the definition of {tool}{cause}")


def _changed_contents(
    keys: list[str], pieces: list[str], positions: list[int], staged: Sequence[Staged], stage: Stage
) -> Iterator[Suspect]:
    guarded = {one.content_keys[0]: one for one in staged if one.guarded}
    for n, key in enumerate(keys[:-1]):
        one = guarded.get(key)
        if one and pieces[n + 1] != one.guarded and keys[n + 1] == one.content_keys[1]:
            guard = stage.turn_guard if one.message.role == "assistant" else stage.guard
            yield positions[n], positions[n + 1], guard


def _forged_markers(text: str, suspects: Sequence[Suspect], markers: Markers) -> Iterator[int]:
    """Where the template, by changing outside text, has made a marker of it."""
    for start, end, guard in suspects:
        at, reach = max(0, start - markers.longest), end + markers.longest + len(SHIELD)
        while (match := markers.any.search(text, at, reach)) and match.start() < end:
            at = match.start() + 1
            if match.end() > start and match[0] in guard.markers:
                yield match.start()


def _turns(
    setting: Setting,
    text: str,
    keys: list[str],
    positions: list[int],
    staged: Sequence[Staged],
    prompt: bool,
) -> dict[int, Turn]:
    owners = {
        key: one.message.index
        for one in staged
        if one.message.role == "assistant"
        for key in one.content_keys + one.call_keys
    }
    if not owners:
        return {}
    if setting.finder is None:
        raise UnsupportedError(
            "cannot tell where the assistant's turns are: the chat template refuses a plain "
            "exchange of three messages; put {% generation %} around them"
        )
    ending = setting.finder.framing.prompt if prompt else ""
    limit = len(text) - (len(ending) if text.endswith(ending) else 0)
    if len(set(keys)) < len(keys):  # as where a tool's result repeats the name of the call
        first = dict(zip(reversed(keys), reversed(positions), strict=True))
        keys, positions = list(dict.fromkeys(keys)), sorted(first.values())
    return setting.finder.turns(text, keys, positions, owners, limit)


def _sample_edits(setting: Setting, text: str, turn: Turn, sample: Sample) -> list[Edit]:
    """Edits that put a sampled reply, after the prompt it was sampled from, in place of `turn`."""
    assert setting.finder is not None
    framing = setting.finder.framing
    edits = [] if turn.header is None else [(turn.header, turn.start, sample.header)]
    last = setting.markers.by_id.get(sample.ids[-1]) if sample.ids else None
    if last and last.content in setting.finder.sample_ends:
        end = turn.end
    elif last and not framing.closers and text.startswith(last.content, turn.closer):
        end = turn.closer + len(last.content)
    else:
        spelled = tuple(c for c in framing.closers if c not in setting.markers.tokens)
        if spelled and setting.decode(sample.ids[-64:]).rstrip().endswith(spelled):
            return [*edits, (turn.start, turn.end, SLOT)]
        if turn.closer == turn.end and framing.closers:
            return [*edits, (turn.start, turn.end, SLOT + framing.closers[0])]
        # The reply was cut short, and the template's own closer stays.
        end = turn.start + len(text[turn.start : turn.closer].rstrip())
        return [*edits, (turn.start, end, SLOT)]
    while last.rstrip and text[end : end + 1].isspace():
        end += 1
    return [*edits, (turn.start, end, SLOT)]


def _cut(text: str, last: Staged) -> int:
    if CUT not in text:
        raise InputError(f"the chat template leaves out the end of {last.message.place}")
    cut = text.rindex(CUT)
    # A template that trims this space would have trimmed the message's own.
    return cut if text.startswith(f"{CUT} ", cut) else len(text[:cut].rstrip())
