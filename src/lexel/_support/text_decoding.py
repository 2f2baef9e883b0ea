"""Turning a file's bytes into text, for every reader in Lexel.

A file is UTF-8, unless it starts with the byte order mark (BOM) of UTF-16 or UTF-32. Nothing is
guessed. The BOM is never part of the text, and line ends are left as they are.
"""

import codecs

from lexel.errors import FormatError, InputError

BOM = "\ufeff"
BOM_BYTES = 4  # the most that a BOM takes

_BLOCK_BYTES = 1 << 20


def is_utf8(head: bytes) -> bool:
    """Whether a file that starts with `head` is to be read as UTF-8."""
    return _encoding_of(head) == "UTF-8"


def without_bom(utf8: bytes) -> bytes:
    return utf8.removeprefix(codecs.BOM_UTF8)


def decode_text(data: bytes, name: object) -> str:
    """The text of a whole file. An error gives `name` and the line."""
    encoding = _encoding_of(data)
    try:
        return data.decode("utf-8-sig" if encoding == "UTF-8" else encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        cause = f"not {encoding} text; save it as UTF-8"
        raise FormatError(cause, place=f"{name} line {line}") from None


def decode_record(utf8: bytes) -> str:
    """The text of one line or cell of a UTF-8 file. The caller knows its place."""
    try:
        return utf8.decode()
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text; save the file as UTF-8") from None


def checked_utf8(utf8: bytes) -> bytes:
    """`utf8` itself, once `decode_record` has accepted it."""
    decode_record(utf8)
    return utf8


def to_utf8(text: str) -> bytes:
    """A lone surrogate, which JSON can spell, becomes U+FFFD as it does in `Tokenizer.encode`."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def first_non_text(data: bytes) -> int | None:
    """The offset at which `data` stops being UTF-8 or has a NUL, as UTF-16 without a BOM does."""
    offset = 0
    try:
        while offset < len(data):  # in blocks, so that a large text is never held twice
            block = data[offset : offset + _BLOCK_BYTES]
            if b"\0" in block:
                return offset + block.index(b"\0")
            offset += codecs.utf_8_decode(block, "strict", len(block) < _BLOCK_BYTES)[1]
    except UnicodeDecodeError as error:
        return offset + error.start
    return None


class Transcoder:
    """Converts a file to UTF-8 block by block, given its first `BOM_BYTES` bytes as `head`.

    Invalid UTF-8 and lone surrogates pass through, so that only their record need be refused.
    """

    def __init__(self, head: bytes, name: str) -> None:
        self._name, self._encoding = name, _encoding_of(head)
        self._decoder = codecs.getincrementaldecoder(self._encoding)("surrogatepass")
        self.head = without_bom(head) if is_utf8(head) else self.convert(head)

    def convert(self, block: bytes) -> bytes:
        """The file's next block as UTF-8. An empty block means that the file has ended."""
        if self._encoding == "UTF-8":
            return block
        try:
            return self._decoder.decode(block, final=not block).encode(errors="surrogatepass")
        except UnicodeDecodeError:
            cause = f"not {self._encoding} text, as its first bytes say; save it as UTF-8"
            raise FormatError(cause, place=self._name) from None


def _encoding_of(head: bytes) -> str:
    # UTF-32's little-endian BOM begins with UTF-16's, so it is tried first.
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "UTF-32"
    return "UTF-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "UTF-8"
