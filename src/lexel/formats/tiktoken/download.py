"""Files from the web, kept in tiktoken's cache folder under its names, so that the two share it."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from lexel._support.files import MAX_FILE_BYTES, read_bytes, write_bytes
from lexel.errors import FormatError, LexelError, StorageError, first_line

TIMEOUT_SECONDS = 30


def cached_download(url: str, sha256: str | None) -> bytes:
    """A cached file that has another hash is fetched again, as in tiktoken."""
    path, problem = cache_path(url), "is not in tiktoken's cache"
    if path:
        with suppress(LexelError):
            if has_hash(data := read_bytes(path), sha256):
                return data
            problem = "has the wrong SHA-256 in tiktoken's cache"
    try:
        data = _download(url)
    except Exception as error:  # the HTTP library's, which changes between the client's versions
        cure = f"; without a network, copy the file to {path}" if path else ""
        raise StorageError(
            f"{url} {problem}, and cannot be downloaded ({first_line(error)}){cure}"
        ) from error
    if not has_hash(data, sha256):
        raise FormatError(f"{url}: the download does not have the SHA-256 {sha256}")
    if path:
        with suppress(LexelError):  # a read-only cache only costs time
            write_bytes(path, data)
    return data


def has_hash(data: bytes, sha256: str | None) -> bool:
    return sha256 is None or hashlib.sha256(data).hexdigest() == sha256


def cache_path(url: str) -> Path | None:
    """None if the cache is turned off, by a variable that is set and empty."""
    usual = os.path.join(tempfile.gettempdir(), "data-gym-cache")
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", os.environ.get("DATA_GYM_CACHE_DIR", usual))
    name = hashlib.sha1(url.encode(), usedforsecurity=False).hexdigest()
    return Path(folder, name) if folder else None


def _download(url: str) -> bytes:
    # The hub's client is here anyway, and knows proxies and certificates. It adds no token.
    from huggingface_hub import get_session

    data = bytearray()
    with get_session().stream("GET", url, timeout=TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        for chunk in response.iter_bytes():
            data += chunk
            if len(data) > MAX_FILE_BYTES:
                raise FormatError(f"it is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    return bytes(data)
