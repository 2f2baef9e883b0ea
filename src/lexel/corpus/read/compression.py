"""The bytes of a file that may be compressed. Each library is imported once a file needs it."""

import io
import lzma
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from zlib_ng import gzip_ng, zlib_ng

from lexel._support.text_decoding import BOM_BYTES, Transcoder
from lexel.corpus.read.source import Source
from lexel.errors import FormatError, LexelError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_GZIP = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 16
# Public corpora are packed with `--long=31`, which zstd refuses by default, and Arrow always.
_WINDOW = zstd.DecompressionParameter.window_log_max
_ANY_WINDOW: dict[int, int] = {_WINDOW: _WINDOW.bounds()[1]}


class _Streams(io.RawIOBase):
    """Streams or frames, end to end. `LZMAFile` ends in silence at padding, or at later damage."""

    def __init__(self, file: BinaryIO, start: Callable[[], Any], padding: bytes = b"") -> None:
        self._file, self._start, self._padding, self._stream = file, start, padding, start()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        found = b""
        while not found:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data
                while not (data := data.lstrip(self._padding)):
                    if not (data := self._file.read(_BLOCK_BYTES)):
                        return 0
                self._stream = self._start()
            elif self._stream.needs_input and not (data := self._file.read(_BLOCK_BYTES)):
                raise EOFError("it ends inside a stream")
            found = self._stream.decompress(data, len(buffer))
        buffer[: len(found)] = found
        return len(found)


def decompressed(source: Source, file: BinaryIO) -> Any:
    """A file of what `file` holds. Read it within `decompressing`."""
    if not source.codec:
        return file
    if not source.size and not _has_bytes(source):
        raise FormatError("empty, as a failed download leaves a file", place=source.name)
    if source.codec == "xz":
        return io.BufferedReader(_Streams(file, lzma.LZMADecompressor, b"\0"))
    if source.codec == "zstd":
        start = partial(zstd.ZstdDecompressor, options=_ANY_WINDOW)
        return io.BufferedReader(_Streams(file, start))
    if source.codec == "gzip" and source.seekable:
        magic = file.read(len(_GZIP))
        file.seek(0)
        if magic == _GZIP:  # twice as fast as Arrow, which also takes a bare zlib stream
            return gzip_ng.GzipNGFile(fileobj=file, mode="rb")
    import pyarrow as pa

    return pa.CompressedInputStream(file, source.codec)


def _has_bytes(source: Source) -> bool:
    """A server may not tell a file's size."""
    with source.open() as file:
        return bool(file.read(1))


@contextmanager
def decompressing(source: Source) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib_ng.error, lzma.LZMAError, zstd.ZstdError) as error:
        if not source.codec or getattr(error, "errno", None) or isinstance(error, LexelError):
            raise
        problem = f"cut short, damaged or not {source.codec}"
        if "not enough memory" in str(error):
            problem = "packed with a long window, for which there is not enough memory"
        elif "Dictionary mismatch" in str(error):
            problem = "packed with a dictionary; unpack it with `zstd -D` first"
        raise FormatError(f"{source.name}: {problem} ({error})") from None


@contextmanager
def unpacked(source: Source) -> Iterator[tuple[Any, BinaryIO]]:
    """What the file holds, and the stored file, which tells how far the reading has come."""
    with source.open() as file, decompressing(source):
        content = decompressed(source, file)  # held, since Arrow closes `file` when this is freed
        yield content, file


def head_of(source: Source, size: int) -> bytes:
    with unpacked(source) as (content, _):
        return bytes(content.read(size))


def utf8_blocks(content: BinaryIO, name: str) -> Iterator[bytes]:
    """All of `content` as UTF-8 with no byte order mark. The bytes are not checked."""
    transcoder = Transcoder(content.read(BOM_BYTES), name)
    yield transcoder.head
    while block := content.read(_BLOCK_BYTES):
        yield transcoder.convert(block)
    yield transcoder.convert(b"")
