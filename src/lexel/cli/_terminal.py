"""The two output streams, and making anyone's text safe to show on them."""

import logging
import re

from rich.console import Console
from rich.style import Style
from rich.text import Text

# Markup is off, so that a str is always shown as it is. Style with `rich.text.Text` or `style=`.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

# Control characters except tabs and line ends, overrides of writing direction, and surrogates.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
)
_LINE_BREAK = re.compile(r"[ \t]?\r?\n\s*")


def printable(text: str) -> str:
    """`text`, with each character that a terminal would obey spelled as a Python escape."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def some(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def paint(text: str, style: str) -> str:
    """`text` in a Rich style if stdout shows colour. For long output, `out.print` is too slow."""
    return Style.parse(style).render(text) if out.color_system and not out.no_color else text


def report_error(message: str) -> None:
    _report(Text("error: ", "bold red"), message)


def report_warning(message: str) -> None:
    _report(Text("warning: ", "bold yellow"), message)


class LoggedWarnings(logging.Handler):
    """Shows what the library logs as it does the command line's own warnings."""

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "is_notice", False):
            _report(Text(), record.getMessage())
        else:
            report_warning(record.getMessage())


def _report(label: Text, message: str) -> None:
    err.print(Text.assemble(label, _LINE_BREAK.sub(" ", printable(message))))
