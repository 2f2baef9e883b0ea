"""The errors that bad input causes. Each message names the place, the cause and the cure."""


class LexelError(Exception):
    """The base of every error that bad input causes."""


class InputError(LexelError, ValueError):
    """An argument, id, record or message cannot be used."""


class FormatError(LexelError, ValueError):
    """A file is damaged, past a limit, or not of the format that it should be."""


class UnsupportedError(LexelError, ValueError):
    """A file is sound, but has a part that Lexel cannot reproduce exactly."""


class NotFoundError(LexelError, FileNotFoundError):
    """A file, folder or hub repository does not exist."""


class StorageError(LexelError, OSError):
    """A disk or the hub cannot be read or written."""


class MissingExtraError(LexelError, ImportError):
    """A feature needs an optional dependency that is not installed."""


def first_line(error: object) -> str:
    """What another library's error says, short enough to quote in a message."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
