"""The errors that bad input causes. Each message names the place, the cause and the cure."""


class LexelError(Exception):
    """The base of every error that bad input causes."""


class DetailedError(LexelError):
    """An error whose message is put together from fields, which a caller can read or add to.

    `option` is the argument that would cure it, by its name in Python. If a value for it is known,
    `suggestion` has that, and the message ends with advice such as "; try --field body".
    `python_advice` takes the place of that, for a caller who has no command line.
    """

    def __init__(
        self, cause: str = "", *, place: str = "", option: str = "", suggestion: str = ""
    ) -> None:
        self.cause, self.place, self.option, self.suggestion = cause, place, option, suggestion
        self.advice = f"--{option.replace('_', '-')} {{}}"
        self.python_advice = ""
        super().__init__(str(self))

    def __str__(self) -> str:
        place = f"{self.place}: " if self.place else ""
        advice = self.python_advice or (self.suggestion and self.advice.format(self.suggestion))
        return place + self.cause + (advice and f"; try {advice}")


class InputError(DetailedError, ValueError):
    """An argument, id, record or message cannot be used."""


class FormatError(DetailedError, ValueError):
    """A file is damaged, past a limit, or not of the format that it should be."""


class UnsupportedError(DetailedError, ValueError):
    """A file is sound, but has a part that Lexel cannot reproduce exactly."""


class NotFoundError(DetailedError, FileNotFoundError):
    """A file, folder or hub repository does not exist."""


class StorageError(DetailedError, OSError):
    """A disk or the hub cannot be read or written."""


class MissingExtraError(DetailedError, ImportError):
    """A feature needs an optional dependency that is not installed."""


def first_line(error: object) -> str:
    """What another library's error says, short enough to quote in a message."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def located(error: DetailedError, place: object) -> DetailedError:
    """`error`, with `place` in front of what it names already."""
    error.place = f"{place}: {error.place}" if error.place else str(place)
    error.args = (str(error),)
    return error


def with_option_names(error: DetailedError, **names: str) -> DetailedError:
    """`error`, with each option as the caller's users write it: `field="cpt.field = {}"`."""
    if error.option in names:
        error.advice, error.python_advice = names[error.option], ""
    error.args = (str(error),)
    return error


def switch_error(cause: str, flag: str) -> InputError:
    """An error that a `flag` with no value would cure."""
    error = InputError(cause, option=flag[2:].replace("-", "_"), suggestion="true")
    with_option_names(error, **{error.option: flag})
    return error
