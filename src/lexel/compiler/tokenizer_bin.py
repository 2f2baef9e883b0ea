"""`tokenizer.bin`: a definition that is kept for good, and the kernel's tables, used in place.

docs/tokenizer-bin.md has the layout. To keep start-up short, this module imports little until
the definition is asked for.
"""

from __future__ import annotations

import mmap
import os
import struct
import zlib

from lexel import _kernel
from lexel._support.lazy import lazy
from lexel.errors import DetailedError, FormatError, UnsupportedError, located

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path
    from typing import Any

    from lexel.definition import Definition, Rules, Settings

MAGIC = b"\x89LEXEL\r\n"
VERSION = 1
MAX_BYTES = 512 << 20
MAX_RECORD_BYTES = 64 << 20

_HEADER = struct.Struct("<8sIII")  # magic, version, number of sections, CRC-32 of the entries
_ENTRY = struct.Struct("<28sIQQQ")  # name, layout, offset, size, checksum
_PERMANENT = 0  # the layout of a section that is not derived
_RECORDS = ("model", "rules", "settings")
_ALIGNMENT = 64


class CompiledTokenizer:
    """The bytes of a `tokenizer.bin`, with every checksum checked."""

    def __init__(self, data: mmap.mmap, name: str) -> None:
        self.data, self.name = data, name
        self._permanent: dict[str, memoryview] = {}
        self.tables: dict[str, memoryview] = {}  # empty if another kernel wrote them
        for section, layout, content, checksum in list(self._sections()):
            if layout not in (_PERMANENT, _kernel.LAYOUT):
                continue
            if _checksum(content, layout) != checksum:
                raise self.damaged(f"the checksum of {section!r} is wrong")
            (self.tables if layout else self._permanent)[section] = content
        if any(section not in self._permanent for section in (*_RECORDS, "fingerprint")):
            raise self.damaged("part of the definition is missing")

    @classmethod
    def open(cls, path: str, *, shared: bool = False) -> CompiledTokenizer:
        """The file is read into memory, since `cp` over a mapped file would change it under us.

        A `shared` one is mapped. That is for Lexel's own files, which only a rename replaces.
        """
        try:
            with open(path, "rb") as file:
                size = os.fstat(file.fileno()).st_size
                if size > MAX_BYTES:
                    raise FormatError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes")
                if size == 0:
                    raise FormatError(f"{path}: the file is empty")
                if shared and os.name != "nt":  # Windows can neither replace nor remove it then
                    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                else:
                    file.readinto(data := _memory(size))
        except OSError:
            from lexel._support.files import explained

            with explained(path):
                raise
        return cls(data, path)

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> CompiledTokenizer:
        data = _memory(len(content))
        data.write(content)
        return cls(data, name)

    @classmethod
    def compile(cls, definition: Definition, name: str) -> CompiledTokenizer:
        from lexel.compiler.serialization import compact_json, fingerprint
        from lexel.compiler.tables import build

        try:
            tables = build(definition)
        except DetailedError as error:
            raise located(error, name) from None
        except (LookupError, OverflowError, ValueError, struct.error) as error:
            raise FormatError(f"{name}: the vocabulary contradicts itself ({error})") from error
        records = {record: compact_json(getattr(definition, record)) for record in _RECORDS}
        if max(map(len, records.values())) > MAX_RECORD_BYTES:
            raise FormatError(f"{name}: its definition is over {MAX_RECORD_BYTES:,} bytes")
        permanent = {record: zlib.compress(text, 1) for record, text in records.items()}
        permanent["fingerprint"] = bytes.fromhex(fingerprint(definition, records["model"]))
        return cls.from_bytes(pack(permanent, tables), name)

    @property
    def fingerprint(self) -> str:
        return self._permanent["fingerprint"].hex()

    @lazy
    def rules(self) -> Rules:
        from lexel.definition import Rules

        rules: Rules = self._record("rules", Rules)
        return rules

    @lazy
    def settings(self) -> Settings:
        from lexel.definition import Settings

        settings: Settings = self._record("settings", Settings)
        return settings

    @lazy
    def definition(self) -> Definition:
        from lexel.definition import MAX_VOCAB_SIZE, Definition
        from lexel.models import Model

        definition = Definition(self._record("model", Model), self.rules, self.settings)
        if definition.vocab_size > MAX_VOCAB_SIZE:
            raise self.damaged("an id is outside the vocabulary")
        return definition

    def read_definition(self) -> Definition:
        return self.definition

    def save(self, path: Path) -> None:
        from lexel._support.files import locked, write_in_order

        with locked(path.parent):
            write_in_order([(path, self.data[:])])

    def damaged(self, how: object) -> FormatError:
        return FormatError(f"{self.name}: the file is damaged ({how}); copy or compile it again")

    def _sections(self) -> Iterator[tuple[str, int, memoryview, int]]:
        view = memoryview(self.data)
        if view[: len(MAGIC)] != MAGIC:
            raise FormatError(f"{self.name}: not a tokenizer.bin of Lexel's")
        if len(view) < _HEADER.size:
            raise self.damaged("it is cut short")
        _, version, count, checksum = _HEADER.unpack_from(view)
        if version != VERSION:
            raise UnsupportedError(f"{self.name}: format {version} needs a newer Lexel")
        entries = view[_HEADER.size :][: min(count, 256) * _ENTRY.size]
        if len(entries) != count * _ENTRY.size or zlib.crc32(entries) != checksum:
            raise self.damaged("its list of sections is wrong or cut short")
        end = 0
        for name, layout, offset, size, checksum in _ENTRY.iter_unpack(entries):
            if offset < end or offset + size > len(view):
                raise self.damaged("it is cut short")
            end = offset + size
            yield name.rstrip(b"\0").decode("latin-1"), layout, view[offset:end], checksum
        if end != len(view):
            raise self.damaged("it has bytes after its end")

    def _record(self, section: str, kind: type) -> Any:
        from lexel._support.files import parse_json
        from lexel.compiler.serialization import load_record

        try:
            text = zlib.decompressobj().decompress(self._permanent[section], MAX_RECORD_BYTES)
            return load_record(parse_json(text.decode(), section), kind)
        except (ValueError, zlib.error) as error:
            raise self.damaged(error) from None


def read(path: Path) -> Definition:
    """The file as a source to compile again: it is another kernel's, or is to gain tokens."""
    return CompiledTokenizer.open(str(path)).definition


def pack(
    permanent: dict[str, bytes], tables: dict[str, bytes], layout: int = _kernel.LAYOUT
) -> bytes:
    sections = [(name, _PERMANENT, content) for name, content in permanent.items()]
    sections += [(name, layout, content) for name, content in tables.items()]
    start = _HEADER.size + len(sections) * _ENTRY.size
    entries, body = bytearray(), bytearray()
    for name, stamp, content in sections:
        body += bytes(-(start + len(body)) % _ALIGNMENT)
        place = (start + len(body), len(content))
        entries += _ENTRY.pack(name.encode(), stamp, *place, _checksum(content, stamp))
        body += content
    return _HEADER.pack(MAGIC, VERSION, len(sections), zlib.crc32(entries)) + entries + body


def _memory(size: int) -> mmap.mmap:
    """Memory with the alignment that the tables need, which `bytes` does not have."""
    if not hasattr(mmap, "MADV_HUGEPAGE"):
        return mmap.mmap(-1, size)
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    try:  # noqa: SIM105
        memory.madvise(mmap.MADV_HUGEPAGE)  # it halves the time to fill it
    except OSError:
        pass  # the system has no large pages
    return memory


def _checksum(content: bytes | memoryview, layout: int) -> int:
    return zlib.crc32(content) if layout == _PERMANENT else _kernel.checksum(content)
