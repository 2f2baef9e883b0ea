"""The bytes of a file that may be compressed. Each library is imported once a file needs it."""

import io
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from zlib_ng import gzip_ng, zlib_ng

from lexel._support.text_decoding import BOM_BYTES, Transcoder
from lexel.corpus.read.source import Source, is_remote
from lexel.errors import FormatError, LexelError

_GZIP = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 16


class _XzStreams(io.RawIOBase):
    """`lzma.LZMAFile` ends in silence at padding between two streams, or at a damaged later one."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._stream = file, lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        found = b""
        while not found:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data
                while not (data := data.lstrip(b"\0")):
                    if not (data := self._file.read(_BLOCK_BYTES)):
                        return 0
                self._stream = lzma.LZMADecompressor(lzma.FORMAT_XZ)
            elif self._stream.needs_input and not (data := self._file.read(_BLOCK_BYTES)):
                raise EOFError("it ends inside a stream")
            found = self._stream.decompress(data, len(buffer))
        buffer[: len(found)] = found
        return len(found)


def decompressed(source: Source, file: BinaryIO) -> Any:
    """A file of what `file` holds. Read it within `decompressing`."""
    if not source.codec:
        return file
    if not source.size and not is_remote(source.path):  # a server may not tell the size
        raise FormatError("empty, as a failed download leaves a file", place=source.name)
    if source.codec == "xz":
        return io.BufferedReader(_XzStreams(file))
    if source.codec == "gzip" and source.seekable:
        magic = file.read(len(_GZIP))
        file.seek(0)
        if magic == _GZIP:  # twice as fast as Arrow, which also takes a bare zlib stream
            return gzip_ng.GzipNGFile(fileobj=file, mode="rb")
    import pyarrow as pa

    return pa.CompressedInputStream(file, source.codec)


@contextmanager
def decompressing(source: Source) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib_ng.error, lzma.LZMAError) as error:
        if not source.codec or getattr(error, "errno", None) or isinstance(error, LexelError):
            raise
        problem = f"cut short, damaged or not {source.codec} ({error})"
        raise FormatError(f"{source.name}: {problem}") from None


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
