"""Making events of the parts of a reply, without the whitespace that only sets them apart."""

from lexel.chat.parse.events import Event, Reasoning, Text
from lexel.chat.syntaxes.delimiters import as_written


class EventWriter:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.in_reasoning = False
        self.calls_given = 0
        self.gave_answer = self._gave_reasoning = False
        self._after_tag = False  # only whitespace has come since a tag
        self._space: list[str] = []  # held back, in case a tag follows
        self._gap = ""  # whitespace dropped before a block, to keep words apart if none follows

    def write(self, text: str, problem: str | None = None) -> None:
        """Pass text on as an event, but hold back the whitespace at its end."""
        text = as_written(text)
        if not (core := text.rstrip()):
            self._space.append(text)
            return
        whole = "".join([*self._space, core])
        self._space = [text[len(core) :]]
        if self._after_tag and (self.in_reasoning or not self.gave_answer):
            space = whole[: len(whole) - len(whole.lstrip())]
            indent = space.rpartition("\n")[2] if "\n" in space else ""
            whole = "\n" * (self.in_reasoning and self._gave_reasoning) + indent + whole.lstrip()
        self._after_tag = False
        if self.in_reasoning:
            self.events.append(Reasoning(whole))
            self._gave_reasoning = True
            return
        if self._gap and not whole[0].isspace():
            whole = self._gap + whole
        self._gap, self.gave_answer = "", True
        if problem and whole != core and whole.endswith(core):
            self.events.append(Text(whole.removesuffix(core)))
            whole = core
        self.events.append(Text(whole, problem))

    def tag(self) -> None:
        """A tag or a call stands here."""
        if self.gave_answer and not self.in_reasoning:
            self._gap = self._gap or "".join(self._space)
        self._space, self._after_tag = [], True

    def open_text(self) -> None:
        """A tag opens a text here, so all that follows belongs to it."""
        self._space, self._after_tag = [], False
        self._gap = "\n" * self.gave_answer

    def finish(self) -> None:
        if any(self._space) and not self.in_reasoning and not self._after_tag:
            self.events.append(Text("".join(self._space)))
        self._space = []
