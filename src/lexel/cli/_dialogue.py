"""The conversation of `lexel chat`. Answers go to stdout, and all else to stderr."""

import json
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from lexel._support.text_decoding import decode_text, is_utf8
from lexel.assistant import Assistant, Delta, Reply, ToolResult
from lexel.assistant.options import Thinking
from lexel.cli._terminal import err, printable, report_error
from lexel.errors import InputError, LexelError

MAX_LINE_BYTES = 16 << 20

_PROMPT = "> "
_MODES: dict[str, Thinking] = {"/think": "on", "/no_think": "off", "/auto": "auto"}
_HELP = """\
/think, /no_think, /auto   set the mode; with a message after it, for that message only
/1, /2, /3                 ask a suggested question
/clear                     start again
/quit                      leave, as Ctrl-D does; Ctrl-C stops a reply"""


class Dialogue:
    def __init__(self, assistant: Assistant, say: Callable[[str], None] | None) -> None:
        self._assistant = assistant
        self._say = say
        self._suggestions: list[str] = []

    def run(self) -> None:
        if not sys.stdin.isatty():
            for line in _piped_lines():
                if line == "/quit":
                    return
                self._obey(line, None)
            return
        _start_line_editor()
        model = self._assistant.model
        _note(f"{model.name}, {model.context:,} tokens of context. /help lists the commands.")
        answered = False
        while (line := self._typed_line(suggest=answered)) != "/quit":
            try:
                with _cancelled_by_ctrl_c() as cancel:
                    answered = self._obey(line, cancel) and not cancel.is_set()
            except LexelError as error:
                answered = False
                report_error(str(error))

    def answer(
        self, text: str, thinking: Thinking | None = None, cancel: threading.Event | None = None
    ) -> None:
        self._suggestions, shown = [], None
        for event in self._assistant.stream(text, thinking=thinking, cancel=cancel):
            kind = event.kind if isinstance(event, Delta) else None
            if shown and kind != shown:
                _show(Delta(shown, "\n"))
            shown = kind
            if isinstance(event, Delta):
                _show(event)
            elif isinstance(event, ToolResult):
                arguments = json.dumps(event.arguments, ensure_ascii=False)
                _note(f"{event.name}({arguments}) -> {event.result}")
            else:
                self._conclude(event)

    def _conclude(self, reply: Reply) -> None:
        if reply.finish_reason == "length":
            _note(f"(cut off at {reply.completion_tokens:,} tokens)")
        if err.is_terminal:
            used = reply.prompt_tokens + reply.completion_tokens
            facts = f"{reply.completion_tokens:,} tokens, {'' if reply.thinking else 'no '}thinking"
            facts += f"; context {used:,} of {self._assistant.model.context:,}"
            _note(facts + (", without the oldest messages" if reply.dropped_tokens else ""))
        if self._say and reply.finish_reason != "cancelled":
            self._say(reply.text)

    def _obey(self, line: str, cancel: threading.Event | None) -> bool:
        """Act on a line, and say whether it was answered by the model."""
        word = "".join(line.split(maxsplit=1)[:1])
        numbered = {f"/{n}": question for n, question in enumerate(self._suggestions, 1)}
        if line in _MODES:
            self._assistant.options = replace(self._assistant.options, thinking=_MODES[line])
            able = "" if self._assistant.model.can_think else " (this model has no think mode)"
            _note(f"thinking: {_MODES[line]}{able}")
        elif line == "/clear":
            self._assistant.clear()
            self._suggestions = []
        elif line in numbered:
            _note(numbered[line])
            self.answer(numbered[line], None, cancel)
            return True
        elif line.startswith("/") and line[1:].isalnum():
            _note(_HELP)
        elif line:
            self.answer(
                line.removeprefix(word).lstrip() if word in _MODES else line,
                _MODES.get(word),
                cancel,
            )
            return True
        return False

    def _typed_line(self, *, suggest: bool) -> str:
        """The next line. While the user thinks, the model looks for suggestions."""
        entered = threading.Event()
        helper = threading.Thread(target=self._suggest, args=[entered])
        if suggest and sys.stdout.isatty():
            helper.start()
        try:
            return input(_PROMPT if sys.stdout.isatty() else "").strip()
        except EOFError:
            return "/quit"
        except KeyboardInterrupt:
            print(file=sys.stderr)
            if not _half_typed():
                raise
            return ""  # as in a shell, Ctrl-C drops the line and the conversation goes on
        finally:
            entered.set()
            if helper.is_alive():
                helper.join()

    def _suggest(self, entered: threading.Event) -> None:
        with suppress(LexelError):
            found = self._assistant.suggest(cancel=entered)
            # Printing would scramble a line that is half typed.
            if found and not entered.is_set() and not _half_typed():
                self._suggestions = found
                print("\r", end="", flush=True)
                _note("\n".join(f"/{n} {question}" for n, question in enumerate(found, 1)))
                print(_PROMPT, end="", flush=True)


def _start_line_editor() -> None:
    with suppress(ImportError):
        import readline  # which gives `input` editing and history

        if "libedit" not in str(readline.__doc__):
            # Python turns this off, and then each line of a paste is sent as a message.
            readline.parse_and_bind("set enable-bracketed-paste on")


def _half_typed() -> bool:
    editor = sys.modules.get("readline")
    # libedit's buffer still holds the previous line, which ends with a newline.
    return bool(editor and (text := editor.get_line_buffer()) and not text.endswith("\n"))


def _show(delta: Delta) -> None:
    if delta.kind == "text":
        print(printable(delta.text), end="", flush=True)
    else:
        err.print(printable(delta.text), end="", style="dim italic")


def _note(text: str) -> None:
    err.print(printable(text), style="dim")


def _piped_lines() -> Iterator[str]:
    while data := sys.stdin.buffer.readline(MAX_LINE_BYTES + 1):
        if len(data) > MAX_LINE_BYTES:
            raise InputError(f"a line is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        if not is_utf8(data):  # UTF-16 and UTF-32 cannot be cut into lines at the byte \n
            data += sys.stdin.buffer.read(MAX_LINE_BYTES)
        for line in decode_text(data, "standard input").removesuffix("\n").split("\n"):
            yield line.strip()


@contextmanager
def _cancelled_by_ctrl_c() -> Iterator[threading.Event]:
    """The first Ctrl-C ends the reply and keeps it; a second ends the program."""
    cancel = threading.Event()

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, before)
        cancel.set()

    before = signal.signal(signal.SIGINT, stop)
    try:
        yield cancel
    finally:
        signal.signal(signal.SIGINT, before)
