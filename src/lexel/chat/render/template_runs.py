"""Running a template on the two copies of the messages, and comparing what it made of them.

The plain run gives the text. The traced run shows whether anything was left out, whether the
template has made a marker of outside text, and where the assistant's turns are.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from lexel.chat.jinja.template import Rendered, TemplateError
from lexel.chat.messages import Sample, as_parts
from lexel.chat.render.chat_options import Variables
from lexel.chat.render.markers import Markers
from lexel.chat.render.notes import CUT, SHIELD, SLOT, VEIL, read_marks, read_tracers, without_notes
from lexel.chat.render.preparing import UNNAMED, Prepared, Preparer
from lexel.chat.render.prompt import Draft
from lexel.chat.render.shielding import Shield
from lexel.chat.render.text_edits import Edit, alignment, edited
from lexel.chat.render.turn_finder import Turn, TurnFinder
from lexel.errors import InputError, UnsupportedError

_Suspect = tuple[int, int, Shield]  # a range of outside text, and the markers that it may not give
_SPELLED_CLOSER_IDS = 64  # enough to hold a closer that is not one token


def run_template(
    preparer: Preparer,
    prepared: Sequence[Prepared],
    variables: Variables,
    *,
    prompt: bool,
    continued: bool = False,
    masked: bool = True,
) -> Draft:
    """`prompt` adds the generation prompt. Unless `masked`, the assistant's spans may be absent."""
    bound, behaviour = preparer.bound, preparer.behaviour

    def run(given: Mapping[str, Any], messages: list[Any]) -> Rendered:
        messages = as_parts(messages) if behaviour.in_parts else messages
        try:
            everything = {**given, "messages": messages, "add_generation_prompt": prompt}
            return bound.template.render(everything, now=preparer.options.now)
        except TemplateError as error:
            raise TemplateError(without_notes(str(error))) from error.__cause__

    rendered = run(variables.plain, [one.plain for one in prepared])
    text = rendered.text
    keys, pieces = read_marks(run(variables.traced, [one.traced for one in prepared]).text)
    _check_nothing_is_left_out(prepared, variables, set(keys), preparer)

    pieces, brackets = read_tracers(pieces)
    positions = list(accumulate(map(len, pieces[:-1])))
    unmarked = "".join(pieces)
    suspects = [(end - 1, end, bound.shield) for end in brackets]
    suspects += _changed_contents(keys, pieces, positions, prepared, preparer)
    forged = list(_forged_markers(unmarked, suspects, bound.markers))
    if unmarked != text:  # the marks have changed what the template did
        moved = alignment(unmarked, text, bound.markers.or_line_end)
        positions, forged = list(map(moved, positions)), list(map(moved, forged))
    edits: list[Edit] = [(at + 1, at + 1, SHIELD) for at in set(forged)]
    if VEIL in text:
        edits += [(*match.span(), "") for match in re.finditer(VEIL, text)]

    spans = rendered.generation_spans
    inferred = not bound.template.marks_generation
    samples = {one.message.index: one.message.sample for one in prepared if one.message.sample}
    sampled = []
    if samples or (masked and inferred):
        turns = _turns(behaviour.turns, text, keys, positions, prepared, prompt)
        if inferred:
            spans = [(turn.start, turn.end) for turn in turns]
        for turn in turns:
            if (sample := samples.pop(turn.message, None)) and behaviour.turns:
                edits += _sample_edits(behaviour.turns, bound.markers, text, turn, sample)
                sampled.append(sample.ids)
    if continued:
        cut = _cut(text, prepared[-1])
        edits = [*(edit for edit in edits if edit[1] <= cut), (cut, len(text), "")]
    if edits:
        text, moved = edited(text, edits)
        spans = [(moved(start), moved(end)) for start, end in spans]
    if sampled and UNNAMED in text:
        raise InputError('the chat template names each tool result; give tool messages a "name"')
    return Draft(text, spans, inferred, sampled)


def _check_nothing_is_left_out(
    prepared: Sequence[Prepared], variables: Variables, found: set[str], preparer: Preparer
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
    for key, tool in variables.tool_keys.items():
        if key not in found:
            flags = preparer.bound.flags.found(str(prepared[0].message.content))
            cause = " because of /system_override" if "/system_override" in flags else ""
            raise InputError(f"the chat template leaves out the definition of {tool}{cause}")


def _changed_contents(
    keys: list[str],
    pieces: list[str],
    positions: list[int],
    prepared: Sequence[Prepared],
    preparer: Preparer,
) -> Iterator[_Suspect]:
    """The texts that the template did not write as they were given."""
    shielded = {one.content_keys[0]: one for one in prepared if one.shielded}
    for n, key in enumerate(keys[:-1]):
        one = shielded.get(key)
        if one and pieces[n + 1] != one.shielded and keys[n + 1] == one.content_keys[1]:
            is_reply = one.message.role == "assistant"
            shield = preparer.behaviour.boundary_shield if is_reply else preparer.bound.shield
            yield positions[n], positions[n + 1], shield


def _forged_markers(text: str, suspects: Sequence[_Suspect], markers: Markers) -> Iterator[int]:
    """Where the template, by changing outside text, has made a marker of it."""
    for start, end, shield in suspects:
        at, reach = max(0, start - markers.longest), end + markers.longest + len(SHIELD)
        while (match := markers.any.search(text, at, reach)) and match.start() < end:
            at = match.start() + 1
            if match.end() > start and match[0] in shield.markers:
                yield match.start()


def _turns(
    finder: TurnFinder | None,
    text: str,
    keys: list[str],
    positions: list[int],
    prepared: Sequence[Prepared],
    prompt: bool,
) -> list[Turn]:
    owners = {
        key: one.message.index
        for one in prepared
        if one.message.role == "assistant"
        for key in one.content_keys + one.call_keys
    }
    if not owners:
        return []
    if finder is None:
        raise UnsupportedError(
            "cannot tell where the assistant's turns are: the chat template refuses a plain "
            "exchange of three messages; put {% generation %} around them"
        )
    ending = finder.format.prompt if prompt else ""
    limit = len(text) - (len(ending) if text.endswith(ending) else 0)
    if len(set(keys)) < len(keys):  # as where a tool's result repeats the name of the call
        first = dict(zip(reversed(keys), reversed(positions), strict=True))
        keys, positions = list(dict.fromkeys(keys)), sorted(first.values())
    return finder.find(text, keys, positions, owners, limit)


def _sample_edits(
    finder: TurnFinder, markers: Markers, text: str, turn: Turn, sample: Sample
) -> list[Edit]:
    """Edits that put a sampled reply, after the prompt it was sampled from, in place of `turn`."""
    closers = finder.format.closers
    edits = [] if turn.header is None else [(turn.header, turn.start, sample.header)]
    last = markers.by_id.get(sample.ids[-1]) if sample.ids else None
    if last and last.content in finder.sample_ends:
        end = turn.end
    elif last and not closers and text.startswith(last.content, turn.closer):
        # The model has written the tag that opens the next turn.
        end = turn.closer + len(last.content)
    else:
        spelled = tuple(closer for closer in closers if closer not in markers.tokens)
        tail = markers.tokenizer.decode(sample.ids[-_SPELLED_CLOSER_IDS:]) if spelled else ""
        if tail.rstrip().endswith(spelled):
            return [*edits, (turn.start, turn.end, SLOT)]
        if turn.closer == turn.end and closers:  # the template has left the turn open
            return [*edits, (turn.start, turn.end, SLOT + closers[0])]
        # The reply was cut short, and the template's own closer stays.
        end = turn.start + len(text[turn.start : turn.closer].rstrip())
        return [*edits, (turn.start, end, SLOT)]
    while last.rstrip and text[end : end + 1].isspace():
        end += 1
    return [*edits, (turn.start, end, SLOT)]


def _cut(text: str, last: Prepared) -> int:
    """Where a prompt that continues its last message ends."""
    if CUT not in text:
        raise InputError(f"the chat template leaves out the end of {last.message.place}")
    cut = text.rindex(CUT)
    # A template that trims this space would have trimmed the message's own.
    return cut if text.startswith(f"{CUT} ", cut) else len(text[:cut].rstrip())
