"""Remote files, through fsspec. A URL's password goes to its server, and nowhere else."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lexel._support.files import explained
from lexel.errors import DetailedError, InputError, StorageError

# GitHub's URLs have a repository in the place of a password, and `Path` turns // into /.
_PASSWORD = re.compile(r"((?<!github)://?[^/:@\s]*):(?!:|\d*[/\s])([^/]*|[^@\s]*)@")
_ORIGIN = re.compile(r"[\w+.-]+://([^/?]*)")


def is_remote(path: str) -> bool:
    scheme, mark, _ = path.partition("://")
    return bool(mark) and " " not in scheme


def without_password(text: str) -> str:
    """A URL, or a message that has some, as it may be shown and stored."""
    return _PASSWORD.sub(r"\1@", text) if "@" in text else text


@contextmanager
def remote(url: str, action: str = "read", **options: object) -> Iterator[tuple[Any, str]]:
    """The file system of `url`, and the path there. Errors in the block come to name `url`."""
    import fsspec

    name = without_password(url)
    if any(re.search("[/?#]", password) for _, password in _PASSWORD.findall(url)):
        cause = "a URL cannot hold a password with /, ? or #; put it in fsspec's configuration"
        raise InputError(cause, place=name)
    try:
        with explained(name, action):
            yield fsspec.url_to_fs(url, **options)
    except Exception as error:  # every back end has errors of its own, which may quote the URL
        if isinstance(error, DetailedError):
            if name == url:
                raise
            error.cause = without_password(error.cause)
            error.args = (str(error),)
            raise error from None
        cause = without_password(" ".join(str(error).split()))
        raise StorageError(f"cannot {action} {name}: {cause}") from (error if name == url else None)


def server_of(url: str) -> str:
    """The start of `url` to its host and port, if the back end's paths leave that out.

    They do for FTP and HDFS, whereas an S3 path has its bucket, and a web path is the whole URL.
    """
    from fsspec.core import strip_protocol

    origin = _ORIGIN.match(url.partition("::")[0])
    return origin[0] if origin and origin[1] not in strip_protocol(origin[0] + "/") else ""


def url_of(path: str, system: Any, given: str) -> str:
    """The whole URL of a `path` that was found in the file system of the URL `given`."""
    from fsspec.core import strip_protocol

    first, chained, container = given.partition("::")
    if "://" not in first:  # such as `simplecache`, whose paths are those of what it wraps
        return first + chained + url_of(path, system, container)
    if not (server := server_of(given)):
        return str(system.unstrip_protocol(path)) + chained + container
    inner = path.removeprefix(strip_protocol(server + "/")).lstrip("/")
    return "".join([server, "/", inner, *first.partition("?")[1:], chained, container])
