"""Running a template on the two copies of the messages, and comparing what it made of them.

The plain run gives the text. The traced run shows whether anything was left out, whether the
template has made a marker of outside text, and where the assistant's turns are.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from lexel.chat.jinja.resuming import Resumption
from lexel.chat.jinja.template import Run, TemplateError
from lexel.chat.messages import as_parts
from lexel.chat.render.notes import CUT, SHIELD, VEIL, Trace, owner_of, without_notes
from lexel.chat.render.preparing import UNNAMED, Prepared, Preparer
from lexel.chat.render.prompt import Draft
from lexel.chat.render.text_edits import Edit, alignment, edited
from lexel.errors import InputError, UnsupportedError


def run_template(
    preparer: Preparer,
    prepared: Sequence[Prepared],
    *,
    prompt: bool,
    continued: bool = False,
    masked: bool = True,
    resumptions: tuple[Resumption, Resumption] | tuple[None, None] = (None, None),
    first: int = 0,
) -> Draft:
    """`prompt` adds the generation prompt. Unless `masked`, the assistant's spans may be absent.

    The `resumptions`, one for each run, can skip the turns of the messages before `first`.
    """
    bound, behaviour = preparer.bound, preparer.behaviour

    def run(given: Mapping[str, Any], messages: list[Any], resumption: Resumption | None) -> Run:
        messages = as_parts(messages) if behaviour.in_parts else messages
        try:
            everything = {**given, "messages": messages, "add_generation_prompt": prompt}
            return bound.template.render(
                everything, now=preparer.options.now, resumption=resumption
            )
        except TemplateError as error:
            raise TemplateError(without_notes(str(error))) from error.__cause__

    rendered = run(preparer.variables.plain, [one.plain for one in prepared], resumptions[0])
    text = rendered.text
    traced = run(preparer.variables.traced, [one.traced for one in prepared], resumptions[1])
    trace = Trace(traced.text)
    # A template can write an old message outside its turn, as it often does a system message.
    shown = [prepared[n] for n in {*map(owner_of, trace.keys)} if n < first] if first else []
    prepared = prepared[first:]
    _check_no_message_is_left_out(preparer, prepared, found := set(trace.keys))
    if not first:
        _check_no_tool_is_left_out(preparer, prepared, found)

    positions = trace.positions
    forged = list(_forged_markers(preparer, [*shown, *prepared], trace))
    if trace.text != text:  # the marks have changed what the template did
        moved = alignment(trace.text, text, bound.markers.or_line_end)
        positions = list(map(moved, positions))
        forged = list(map(moved, forged))
    edits: list[Edit] = [(at + 1, at + 1, SHIELD) for at in set(forged)]
    if VEIL in text:
        edits += [(*match.span(), "") for match in re.finditer(VEIL, text)]

    spans = rendered.generation_spans
    inferred = not bound.template.marks_generation
    samples = {one.message.index: one.message.sample for one in prepared if one.message.sample}
    sampled = []
    unlearned = {one.message.index for one in prepared if not one.message.is_learned}
    if unlearned and not inferred:
        theirs = [
            at for key, at in zip(trace.keys, positions, strict=True) if owner_of(key) in unlearned
        ]
        spans = [span for span in spans if not _holds_any(span, theirs)]
    needs_turns = samples or (masked and inferred)
    if needs_turns and (owners := _assistant_marks(prepared)):
        if (finder := behaviour.turns) is None:
            raise UnsupportedError(
                "cannot tell where the assistant's turns are: the chat template refuses a plain "
                "exchange of three messages; put {% generation %} around them"
            )
        turns = finder.find(text, trace.keys, positions, owners, prompt)
        if inferred:
            spans = [(turn.start, turn.end) for turn in turns if turn.message not in unlearned]
        for turn in turns:
            if sample := samples.pop(turn.message, None):
                edits += finder.sample_edits(text, turn, sample)
                sampled.append(sample.ids)
    if continued:
        cut = _cut(text, prepared[-1])
        edits = [*(edit for edit in edits if edit[1] <= cut), (cut, len(text), "")]
    if edits:
        text, moved = edited(text, edits)
        spans = [(moved(start), moved(end)) for start, end in spans]
        positions = list(map(moved, positions))
    if sampled and UNNAMED in text:
        raise InputError(
            "the chat template names each tool result, and the sampled reply does not show which "
            'call one answers; give tool messages a "name", or the "tool_call_id" from parse'
        )
    return Draft(text, spans, inferred, sampled, trace.keys, positions)


def _check_no_message_is_left_out(
    preparer: Preparer, prepared: Sequence[Prepared], found: set[str]
) -> None:
    for one in prepared:
        message = one.message
        if one.content_keys and found.isdisjoint(one.content_keys):
            if not one.call_keys:
                raise InputError(f"the chat template leaves out {message.place}")
            if not preparer.behaviour.calls.drops_old_text:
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


def _check_no_tool_is_left_out(
    preparer: Preparer, prepared: Sequence[Prepared], found: set[str]
) -> None:
    for key, tool in preparer.variables.tool_keys.items():
        if key not in found:
            flags = preparer.bound.flags.found(str(prepared[0].message.content))
            cause = " because of /system_override" if "/system_override" in flags else ""
            raise InputError(f"the chat template leaves out the definition of {tool}{cause}")


def _forged_markers(
    preparer: Preparer, prepared: Sequence[Prepared], trace: Trace
) -> Iterator[int]:
    """Where the template, by changing outside text, has made a marker of it."""
    markers, shield = preparer.bound.markers, preparer.bound.shield
    # Each is a range of outside text, and the markers that it may not give.
    suspects = [(end - 1, end, shield.markers) for end in trace.bracket_ends]
    shielded = {one.content_keys[0]: one for one in prepared if one.shielded}
    for n, key in enumerate(trace.keys[:-1]):
        one = shielded.get(key)
        if one and trace.pieces[n + 1] != one.shielded and trace.keys[n + 1] == one.content_keys[1]:
            own = preparer.behaviour.boundary_shield if one.message.role == "assistant" else shield
            suspects.append((trace.positions[n], trace.positions[n + 1], own.markers))

    for start, end, forbidden in suspects:
        at = max(0, start - markers.longest)
        reach = end + markers.longest + len(SHIELD)
        while (match := markers.any.search(trace.text, at, reach)) and match.start() < end:
            at = match.start() + 1
            if match.end() > start and match[0] in forbidden:
                yield match.start()


def _holds_any(span: tuple[int, int], positions: Sequence[int]) -> bool:
    n = bisect_left(positions, span[0])
    return n < len(positions) and positions[n] <= span[1]


def _assistant_marks(prepared: Sequence[Prepared]) -> dict[str, int]:
    """The key of each mark in the assistant's messages, with the number of its message."""
    replies = (one for one in prepared if one.message.role == "assistant")
    return {key: one.message.index for one in replies for key in one.content_keys + one.call_keys}


def _cut(text: str, last: Prepared) -> int:
    """Where a prompt that continues its last message ends."""
    if CUT not in text:
        raise InputError(f"the chat template leaves out the end of {last.message.place}")
    cut = text.rindex(CUT)
    # A template that trims this space would have trimmed the message's own.
    return cut if text.startswith(f"{CUT} ", cut) else len(text[:cut].rstrip())
