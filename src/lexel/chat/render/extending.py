"""Making the prompt of a growing conversation from the ids that its earlier prompts had.

The template skips the old turns, where `jinja/resuming.py` can show that they would come out as
before. What it still writes is the *window*. That is cut at a marker: the text before the cut must
be the same as last time, and only the text after it is encoded, and put after the old ids.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lexel.chat.jinja.resuming import Checkpoint, Resumption
from lexel.chat.render.notes import SHIELD, SLOT
from lexel.chat.render.preparing import Prepared, Preparer
from lexel.chat.render.prompt import Draft, Prompt, PromptEncoder
from lexel.chat.render.template_runs import run_template
from lexel.errors import LexelError

_MOST_MESSAGES = 6  # in a window, before it is moved on; moving it costs one more run

Parts = tuple[Prompt, ...]


class SampledFrom(NamedTuple):
    """The prompt that the latest sampled reply followed."""

    message: int  # the reply's number
    parts: Parts


@dataclass(frozen=True)
class Window:
    first: int = 0  # the message that it starts with
    plain: Mapping[int, Checkpoint] = field(default_factory=dict)
    traced: Mapping[int, Checkpoint] = field(default_factory=dict)
    lead: str = ""  # its text before the cut, and the marker there
    cut: int = 0
    head: Parts | None = None  # the prompt up to the cut; None if a sampled reply makes it needless


@dataclass
class Extender:
    window: Window = field(default_factory=Window)
    full_runs: int = 0  # since a window last held

    def parts(
        self,
        preparer: Preparer,
        prepared: Sequence[Prepared],
        encoder: PromptEncoder,
        sampled: SampledFrom | None,
        prompt: bool,
    ) -> Parts:
        job = _Job(preparer, prepared, encoder, sampled, prompt)
        if self.window.first and (parts := self._tried(job, self.window)):
            self.full_runs = 0
            return parts
        # Making a window is wasted on a template that never keeps one, so try ever more rarely.
        self.window = Window()
        self.full_runs += len(prepared) > _MOST_MESSAGES
        if self.full_runs.bit_count() == 1 and (parts := self._tried(job, self.window)):
            return parts
        done = job.run(Window(), None)
        assert done is not None
        return done[0]

    def _tried(self, job: "_Job", window: Window) -> Parts | None:
        with suppress(LexelError):  # a plain, full run finds any error that is a real one
            if done := job.run(window, job.next_first(window)):
                parts, self.window = done
                return parts
        return None


class _Job(NamedTuple):
    preparer: Preparer
    prepared: Sequence[Prepared]
    encoder: PromptEncoder
    sampled: SampledFrom | None
    prompt: bool

    def run(self, window: Window, target: int | None) -> tuple[Parts, Window] | None:
        """The prompt and a window that starts at `target`; None if `window` no longer holds."""
        draft, plain, traced = self._draft(window, target)
        if not window.first:
            self.encoder.forget_all_but(draft)
        elif not self._starts_after_gap(draft, window, plain):
            return None

        head: Parts
        if self.sampled and self.sampled.message >= window.first:
            if (slot := self._slot(draft, self.sampled)) is not None:
                head, cut = self.sampled.parts, slot
            elif window.first:
                return None
            else:
                head, cut = (), 0
        elif not window.first:
            head, cut = (), 0
        elif window.head is not None and _has_lead(draft, window):
            head, cut = window.head, window.cut
        else:
            return None
        parts = (*head, self.encoder.prompt(draft.tail(cut) if cut else draft))

        if target and plain.found and plain.found.keys() == traced.found.keys():
            with suppress(LexelError):
                window = self._cut(Window(target, plain.found, traced.found), parts) or window
        return parts, window

    def next_first(self, window: Window) -> int | None:
        """A message that is not the last, since templates often write that one otherwise."""
        count = len(self.prepared)
        if count - window.first <= _MOST_MESSAGES:
            return None
        later = range(count - 2, window.first, -1)
        return next((n for n in later if self.prepared[n].message.role != "assistant"), None)

    def _draft(self, window: Window, target: int | None) -> tuple[Draft, Resumption, Resumption]:
        both = Resumption(window.plain, target), Resumption(window.traced, target)
        draft = run_template(
            self.preparer,
            self.prepared,
            prompt=self.prompt,
            resumptions=both if window.first or target else (None, None),
            first=window.first,
        )
        return draft, *both

    @staticmethod
    def _starts_after_gap(draft: Draft, window: Window, plain: Resumption) -> bool:
        places = draft.places_of(range(window.first, window.first + 1))
        return bool(places) and places[0] >= (plain.offset or 0)

    def _slot(self, draft: Draft, sampled: SampledFrom) -> int | None:
        """Where the sampled reply is, unless the template writes a later message before it."""
        sample = self.prepared[sampled.message].message.sample
        if not (sample and draft.samples and draft.samples[-1] is sample.ids):
            return None
        slot = draft.text.rindex(SLOT)
        later = draft.places_of(range(sampled.message + 1, len(self.prepared)))
        return slot if all(place > slot for place in later) else None

    def _cut(self, window: Window, parts: Parts) -> Window | None:
        """`window` with a cut, if what it gives after that is how `parts` end."""
        if self.sampled and self.sampled.message >= window.first:
            return window
        draft, plain, _ = self._draft(window, None)
        if not self._starts_after_gap(draft, window, plain):
            return None
        end = draft.places_of(range(window.first, window.first + 1))[-1]
        if not (marker := self.preparer.bound.markers.sure.search(draft.text, end)):
            return None
        tail, last = self.encoder.prompt(draft.tail(marker.start())), parts[-1]
        columns = last.ids, last.assistant_mask, last.sampled_mask
        kept = len(last.ids) - len(tail.ids)
        if kept < 0 or Prompt(*(column[kept:] for column in columns)) != tail:
            return None
        head = (*parts[:-1], Prompt(*(column[:kept] for column in columns)))
        return replace(window, lead=draft.text[: marker.end()], cut=marker.start(), head=head)


def _has_lead(draft: Draft, window: Window) -> bool:
    return draft.text.startswith(window.lead) and not draft.text.startswith(
        SHIELD, len(window.lead)
    )
