"""The grammar of a reply: which tag counts in which place.

At the *start of a part* nothing but whitespace has come since the start of the reply or the end of
the last part. Some tags count only there, and so are text in the middle of an answer.
"""

from collections.abc import Callable

from lexel.chat.call_pairing import with_place
from lexel.chat.parse.event_writer import EventWriter
from lexel.chat.parse.events import Event, Reasoning, ToolCall, ToolCallDelta
from lexel.chat.parse.reply_format import ReplyFormat
from lexel.chat.syntaxes.call_syntax import CallSink, CallSyntax
from lexel.chat.syntaxes.cursor import Cursor, Found, Reading
from lexel.chat.syntaxes.delimiters import SPELLED, Delimiter, delimiter
from lexel.errors import UnsupportedError

_MAX_RESCANS = 8  # of the reply, so that many unclosed blocks cannot take quadratic time
_CHARACTER = Delimiter("", ".", ".", r"\Z")


class Reader:
    """Turns pieces of text into events. One that `only_strips` passes calls on as text."""

    def __init__(
        self, format: ReplyFormat, *, deltas: bool = False, only_strips: bool = False
    ) -> None:
        self._only_strips = only_strips
        self.has_ids = False  # the text is from ids, so a marker in it is a real one
        self._format = format
        self._deltas = deltas
        self._cursor = Cursor()
        self._out = EventWriter()
        self._has_reasoned = format.reasoning_is_closed
        self._rescanned = 0

        grammar = self._grammar = format.grammar
        self._syntaxes = {opening: one for one in format.calls[::-1] for opening in one.openings}
        self._calls = tuple(opening for one in format.calls for opening in one.openings)
        self._closers = (*grammar.text_closings, *grammar.ends)
        self._foreign = tuple(map(delimiter, format.foreign_tags))
        self._openers = (
            *grammar.reasoning_openings,
            *grammar.text_openings,
            *self._calls,
            *grammar.other_channels,
        )
        tagged = [one for one in self._calls if self._syntaxes[one].is_tagged]
        unread = (*self._foreign, *grammar.strays, *grammar.call_markers)
        self._in_text = (*grammar.header, *self._closers, *unread)
        if not grammar.header:
            self._in_text = (
                *grammar.reasoning_openings,
                *grammar.reasoning_closings,
                *self._closers,
                *tagged,
                *self._in_text,
            )
        self._at_start = (
            *grammar.header,
            *grammar.reasoning_closings,
            *self._closers,
            *self._openers,
        )
        self._reading = self._reply()

    def read(self, piece: str, *, is_last: bool = False) -> list[Event]:
        self._cursor.add(piece, is_last=is_last)
        next(self._reading, None)
        events, self._out.events = self._out.events, []
        return events

    def _reply(self) -> Reading[None]:
        cursor, out, grammar = self._cursor, self._out, self._grammar
        yield from cursor.take(*grammar.leads)
        if (is_open := self._format.starts_in_reasoning) is None:
            is_open = yield from self._closes_unopened()
        if is_open:
            out.tag()
            yield from cursor.spaces(out.write)
            # A model may repeat the prompt's tag, or go straight on to its answer or a call.
            tagged = (one for one in self._calls if one in self._in_text)
            found = yield from cursor.peek(
                *grammar.reasoning_openings, *grammar.text_openings, *tagged
            )
            if not found or SPELLED in found.text:
                yield from self._reasoning()
        at_start = True
        while True:
            found = None
            if at_start:
                yield from cursor.spaces(out.write)
                found = yield from cursor.peek(*self._at_start)
            if not found:
                at_start = False
                if not (found := (yield from cursor.until(self._in_text, out.write))):
                    break
            position = cursor.position
            at_start = yield from self._tag(found, at_start)
            if cursor.position == position:  # an empty match, which must not be found for ever
                at_start = False
                if not (character := (yield from cursor.take(_CHARACTER))):
                    break
                out.write(character.text)
        out.finish()

    def _closes_unopened(self) -> Reading[bool]:
        """Look ahead, to see whether the prompt had opened the reasoning."""
        grammar, cursor = self._grammar, self._cursor
        cursor.mark()
        tagged = (one for one in self._calls if one in self._in_text)
        tags = (*grammar.reasoning_openings, *grammar.reasoning_closings, *tagged)
        found = yield from cursor.until(tags, len)
        cursor.rewind()
        return found is not None and found.delimiter in grammar.reasoning_closings

    def _tag(self, found: Found, at_start: bool) -> Reading[bool]:
        """Read what `found` stands before, and say whether that leads to the start of a part."""
        cursor, out, grammar = self._cursor, self._out, self._grammar
        tag = found.delimiter
        if tag in self._syntaxes:
            return (yield from self._block(self._syntaxes[tag], found))
        if tag in self._foreign:
            raise UnsupportedError(self._format.foreign_tags[tag.frame])
        cursor.skip(found)
        can_reason = at_start or not self._has_reasoned or self._only_strips
        can_close = tag in grammar.reasoning_closings and not self._has_reasoned
        if tag in grammar.reasoning_openings and can_reason:
            yield from self._reasoning()
        elif tag in grammar.text_openings or tag in grammar.other_channels:
            out.open_text()
            return False
        elif at_start and (tag in grammar.header or can_close):
            self._has_reasoned |= can_close
            out.tag()
        elif tag in grammar.header:
            return (yield from self._drop_before(found, self._openers))
        elif tag in self._closers:
            if at_start:
                yield from cursor.spaces()
                return True
            return (yield from self._drop_before(found, self._at_start))
        else:
            out.write(found.text, self._problem(found))
            return False
        return True

    def _problem(self, found: Found) -> str | None:
        if found.delimiter in self._grammar.strays:
            return f"{found.text} starts something that Lexel cannot read"
        if found.delimiter in self._grammar.call_markers:
            return f"{found.text} is part of a call that Lexel cannot read"
        if found.delimiter in self._grammar.reasoning_closings and not self._has_reasoned:
            return f"{found.text} closes reasoning that was never opened; pass the prompt"
        return None

    def _drop_before(self, found: Found, following: tuple[Delimiter, ...]) -> Reading[bool]:
        """Drop a tag if the reply ends after it, or goes on with one of `following`."""
        cursor = self._cursor
        space: list[str] = []
        yield from cursor.spaces(space.append)
        if (yield from cursor.is_at_end()) or (yield from cursor.peek(*following)):
            return True
        is_real = self.has_ids and found.text.strip() in self._format.markers.tokens
        self._out.write("".join(space) if is_real else "".join([found.text, *space]))
        return False

    def _reasoning(self) -> Reading[None]:
        cursor, out, grammar = self._cursor, self._out, self._grammar
        out.tag()
        out.in_reasoning = self._has_reasoned = True
        tags = (*grammar.reasoning_closings, *grammar.ends)
        while found := (yield from cursor.until(tags, out.write)):
            cursor.skip(found)
            if found.delimiter in grammar.reasoning_closings:
                out.tag()
                out.in_reasoning = False
                return
            yield from self._drop_before(found, tags)
        out.events.append(Reasoning("", "the reasoning is unfinished"))

    def _block(self, syntax: CallSyntax, opening: Found) -> Reading[bool]:
        cursor, out = self._cursor, self._out
        is_quoted = SPELLED in opening.text
        sink: CallSink = _Calls(self._format, out, cursor.mark, self._deltas and not is_quoted)
        if self._only_strips:
            sink = CallSink({})
        cursor.mark()
        start = cursor.position
        try:
            yield from syntax.read(cursor, sink)
        except ValueError as error:
            problem = str(error)
        else:
            text = cursor.release()
            if self._only_strips:
                out.write(text)
            return True

        # Some openings are ordinary text too, so what follows them need not be a call.
        is_meant = self._format.expected_call == syntax if syntax.is_code else syntax.is_tagged
        is_meant = not is_quoted and (is_meant or bool(sink.drafts or sink.calls))
        self._rescanned += cursor.position - start
        if self._rescanned > _MAX_RESCANS * cursor.position:
            out.write(cursor.release(), problem if is_meant else None)
            return False
        # A stray quote can hide the end of a block, so go back, and let the first one count.
        cursor.rewind()
        block = []
        if not sink.calls or self._only_strips:
            cursor.skip(opening)
            block.append(opening.text)
        if is_meant:
            tails = tuple(one for one in syntax.tails if one.frame)
            ends = (*tails, *(one for one in self._in_text if one in self._calls), *self._closers)
            found = yield from cursor.until(ends, block.append)
            if found and found.delimiter in tails:
                cursor.skip(found)
                block.append(found.text)
        out.write("".join(block), problem if is_meant else None)
        return False


class _Calls(CallSink):
    """Makes the events of one block."""

    def __init__(
        self, format: ReplyFormat, out: EventWriter, on_accept: Callable[[], None], deltas: bool
    ) -> None:
        super().__init__(format.parameters)
        self._new_id, self._out = format.new_id, out
        self._on_accept, self._deltas = on_accept, deltas

    def write(self, arguments: str) -> None:
        super().write(arguments)
        if self._deltas:
            draft = self.drafts[-1]
            draft.id = draft.id or self._id_for(len(self.drafts) - 1)
            self._out.events.append(ToolCallDelta(draft.name, arguments, draft.id))

    def accept(self) -> None:
        ids = [draft.id or self._id_for(n) for n, draft in enumerate(self.drafts)]
        done = len(self.calls)
        super().accept()
        self._out.calls_given += len(ids)
        for id, (name, arguments) in zip(ids, self.calls[done:], strict=True):
            self._out.events.append(ToolCall(name, arguments, id))
        self._out.tag()
        self._on_accept()

    def _id_for(self, draft: int) -> str:
        return with_place(self._new_id(), self._out.calls_given + draft)
