"""`Tokenizer` and `load`. Slow imports are made where they are used, to keep start-up short."""

from __future__ import annotations

import os

from lexel._kernel import NO_LIMIT, Kernel
from lexel._support import arguments
from lexel._support.lazy import lazy
from lexel.batch import Batch
from lexel.compiler.tokenizer_bin import CompiledTokenizer
from lexel.errors import FormatError, InputError, located
from lexel.runtime import Runtime

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any, NoReturn

    from numpy.typing import DTypeLike

    from lexel._support.arrays import Ids
    from lexel.chunks import Chunk
    from lexel.definition import Definition
    from lexel.healing.healer import Healed, Healer
    from lexel.healing.prefixes import TokenIndex
    from lexel.pipeline.general import GeneralEncoder
    from lexel.pipeline.step_decoder import StepDecoder
    from lexel.stream import DecodeStream

BUILT_IN = ("lexel-52k", "lexel-52k-v2")
DEFAULT_CACHE_BYTES = 16 << 20


class Tokenizer:
    """Made by `lexel.load`. Immutable, picklable, and safe to share between threads and forks."""

    _runtime: Runtime
    _kernel: Kernel
    _encoder: Kernel | GeneralEncoder
    _decoder: Kernel | StepDecoder

    def __init__(
        self, _compiled: CompiledTokenizer, _cache_bytes: int = DEFAULT_CACHE_BYTES
    ) -> None:
        runtime = Runtime(_compiled, _cache_bytes)
        vars(self).update(_runtime=runtime, _kernel=runtime.kernel)
        vars(self).update(_encoder=runtime.encoder, _decoder=runtime.decoder)

    def encode(
        self,
        text: str | bytes,
        *,
        add_special_tokens: bool = True,
        plain: bool = False,
        max_tokens: int | None = None,
        threads: int | None = None,
    ) -> list[int]:
        """The ids of `text`.

        `plain` reads markers as ordinary text. `max_tokens` gives only the first ids, and stops
        the work early. A long text is shared among `threads`, by default one for each core.
        """
        if max_tokens is None and threads is None:  # checking them costs a tenth of a short call
            return self._encoder.encode(
                text, bool(add_special_tokens), bool(plain), NO_LIMIT, 0, True
            )
        options = arguments.options(add_special_tokens, plain, max_tokens, threads)
        return self._encoder.encode(text, *options, True)

    def encode_fast(
        self,
        text: str | bytes,
        *,
        dtype: DTypeLike | None = None,
        add_special_tokens: bool = True,
        plain: bool = False,
        max_tokens: int | None = None,
        threads: int | None = None,
    ) -> Ids:
        """The same ids as a NumPy array: uint16 if the vocabulary fits, and else uint32."""
        from lexel._support.arrays import as_ids

        chosen, id_bytes = arguments.id_type(dtype, self.vocab_size)
        options = arguments.options(add_special_tokens, plain, max_tokens, threads)
        return as_ids(self._encoder.encode_batch((text,), [], *options, id_bytes)[0], chosen)

    def encode_batch(
        self,
        texts: Iterable[str | bytes],
        *,
        threads: int | None = None,
        dtype: DTypeLike | None = None,
        add_special_tokens: bool = True,
        plain: bool = False,
        max_tokens: int | None = None,
    ) -> Batch:
        """The ids of any iterable of texts, or of an Arrow array. `max_tokens` is for each row."""
        chosen, id_bytes = arguments.id_type(dtype, self.vocab_size)
        options = arguments.options(add_special_tokens, plain, max_tokens, threads)
        rows, columns = arguments.text_rows(texts)
        ids, offsets = self._encoder.encode_batch(rows, columns, *options, id_bytes)
        return Batch(ids, offsets, chosen, self._runtime)

    def encode_with_offsets(
        self,
        text: str | bytes,
        *,
        add_special_tokens: bool = True,
        plain: bool = False,
        max_tokens: int | None = None,
    ) -> tuple[list[int], list[tuple[int, int]]]:
        """The ids, and each one's (start, end) in `text`. An added BOS or EOS has (0, 0)."""
        options = arguments.options(add_special_tokens, plain, max_tokens, None)
        return self._encoder.encode_with_offsets(text, *options[:3], False)[:2]

    def count(
        self,
        text: str | bytes,
        *,
        add_special_tokens: bool = True,
        plain: bool = False,
        max_tokens: int | None = None,
        threads: int | None = None,
    ) -> int:
        """`len(encode(text))`, without building the list."""
        options = arguments.options(add_special_tokens, plain, max_tokens, threads)
        _, offsets = self._encoder.encode_batch((text,), [], *options, 0)
        return memoryview(offsets).cast("B").cast("q")[1]

    def chunks(
        self, text: str, max_tokens: int, *, overlap: int = 0, plain: bool = False
    ) -> list[Chunk]:
        """What `split` gives, each with its `start` and `end` in `text` and its `count` of ids."""
        from lexel.chunks import Chunk

        return [
            Chunk(text[start:end], start, end, self.count(text[start:end], plain=plain))
            for start, end in self._chunk_spans(text, max_tokens, overlap, plain)
        ]

    def split(
        self, text: str, max_tokens: int, *, overlap: int = 0, plain: bool = False
    ) -> list[str]:
        """Chunks that each encode to at most `max_tokens`, cut at paragraphs, sentences or words.

        Each repeats up to `overlap` tokens of the one before; without that they join to `text`.
        `plain` counts markers as ordinary text, as `encode` does with it.
        """
        return [
            text[start:end] for start, end in self._chunk_spans(text, max_tokens, overlap, plain)
        ]

    def _chunk_spans(
        self, text: str, max_tokens: int, overlap: int, plain: bool
    ) -> Iterable[tuple[int, int]]:
        from lexel.chunks import spans

        if not isinstance(text, str):
            raise TypeError(f"text must be str, not {type(text).__name__}")
        limits = (
            arguments.whole_number("max_tokens", max_tokens),
            arguments.whole_number("overlap", overlap),
        )
        return spans(text, lambda part: self.count(part, plain=plain), *limits)

    def truncate(self, text: str, max_tokens: int, *, side: str = "right") -> str:
        """`text`, cut on one `side` so that it encodes to at most `max_tokens`."""
        from lexel.chunks import truncate

        if not isinstance(text, str):
            raise TypeError(f"text must be str, not {type(text).__name__}")
        return truncate(text, self.count, arguments.whole_number("max_tokens", max_tokens), side)

    def heal(
        self, text: str | bytes, *, add_special_tokens: bool = True, plain: bool = False
    ) -> Healed:
        """The `ids` of `text` that no continuation could change, and the `prefix` left over."""
        arguments.one_text(text)
        return self._healer.heal(text, bool(add_special_tokens), bool(plain))

    def continuations(self, prefix: str | bytes) -> list[int]:
        """The ids, rising, whose bytes start with `prefix` or are a start of it."""
        arguments.one_text(prefix)
        data = prefix if isinstance(prefix, bytes) else prefix.encode(errors="surrogatepass")
        return self._token_index.continuations(data)

    def decode(
        self, ids: Iterable[int], *, skip_special_tokens: bool = False, skip_unknown: bool = False
    ) -> str:
        """The text of a list, array or tensor of ids. Bytes that are not UTF-8 become U+FFFD.

        `skip_unknown` leaves out the ids that the vocabulary lacks, such as -100 in labels.
        """
        row = arguments.id_row(ids)
        if skip_unknown:
            row = row.tolist() if hasattr(row, "tolist") else row
            row = [id for id in row if self.id_to_token(id) is not None]
        return self._decoder.decode(row, bool(skip_special_tokens), True, True)

    def decode_bytes(self, ids: Iterable[int], *, skip_special_tokens: bool = False) -> bytes:
        """The exact bytes of the ids, which may end in the middle of a character."""
        return self._decoder.decode(arguments.id_row(ids), bool(skip_special_tokens), True, False)

    def decode_batch(
        self,
        rows: Iterable[Iterable[int]],
        *,
        skip_special_tokens: bool = False,
        skip_unknown: bool = False,
    ) -> list[str]:
        """What `decode` gives for each row."""
        texts = []
        for number, row in enumerate(rows):
            try:
                texts.append(
                    self.decode(
                        row, skip_special_tokens=skip_special_tokens, skip_unknown=skip_unknown
                    )
                )
            except InputError as error:
                raise located(error, f"row {number}") from None
        return texts

    def decode_stream(
        self,
        *,
        prompt_ids: Iterable[int] = (),
        skip_special_tokens: bool = False,
        stop: str | Iterable[str] | None = (),
    ) -> DecodeStream:
        """A decoder for the ids that follow `prompt_ids`, one at a time, up to a `stop` string."""
        from lexel.stream import DecodeStream

        return DecodeStream(
            self._runtime, arguments.id_row(prompt_ids), bool(skip_special_tokens), stop
        )

    def token_to_id(self, text: str | bytes) -> int | None:
        """The id of the token whose real text this is: " the", not "Ġthe"."""
        arguments.one_text(text)
        return self._ids.get(
            text if isinstance(text, bytes) else text.encode(errors="surrogatepass")
        )

    def id_to_token(self, id: int) -> bytes | None:
        """The token's real bytes, or None if the vocabulary lacks the id."""
        id = arguments.integer("id", id)
        return self._decoder.spelling(id) if 0 <= id < self.vocab_size else None

    def domain_of(self, id: int) -> str:
        """The part of the layout that `id` is in, or "byte", "special" or "text" without one."""
        if (token := self.id_to_token(id)) is None:
            raise InputError(f"id {id} is not in the vocabulary")
        for first, domain in reversed(self._runtime.settings.domains):
            if id >= first:
                return domain
        return "special" if id in self._marker_ids else "byte" if len(token) == 1 else "text"

    def vocabulary(self) -> list[bytes]:
        """Every id's bytes; empty for an id that is not in use."""
        return [self._decoder.spelling(id) or b"" for id in range(self.vocab_size)]

    @lazy
    def markers(self) -> Mapping[str, int]:
        """The added tokens that are special or are written as tags."""
        from types import MappingProxyType

        return MappingProxyType({t.content: t.id for t in self._runtime.rules.added if t.is_marker})

    @property
    def stop_ids(self) -> tuple[int, ...]:
        """The ids that end generation, EOS first."""
        ids = (self.eos_id, *self._runtime.settings.stop_ids)
        return tuple(dict.fromkeys(id for id in ids if id is not None))

    @property
    def vocab_size(self) -> int:
        """One more than the highest id, added tokens included."""
        return self._kernel.vocab_size

    @property
    def bos_id(self) -> int | None:
        """The id of the token that begins a sequence, if the tokenizer names one."""
        return self._runtime.settings.named_ids.get("bos")

    @property
    def eos_id(self) -> int | None:
        """The id of the token that ends a sequence, if the tokenizer names one."""
        return self._runtime.settings.named_ids.get("eos")

    @property
    def pad_id(self) -> int | None:
        """The id of the padding token, if the tokenizer names one."""
        return self._runtime.settings.named_ids.get("pad")

    @property
    def max_length(self) -> int | None:
        """The most ids that the tokenizer's files allow in a prompt. Lexel does not enforce it."""
        return self._runtime.settings.max_length

    @property
    def fingerprint(self) -> str:
        """A hash of all that decides the ids."""
        return self._runtime.compiled.fingerprint

    def resize_cache(self, n_bytes: int) -> None:
        """Empty the cache of merged words and give it a new bound. It never changes a result."""
        self._runtime.cache_bytes = arguments.cache_size(n_bytes)
        self.clear_cache()

    def clear_cache(self) -> None:
        """Empty the cache of merged words."""
        self._kernel.reset_cache(self._runtime.cache_bytes)

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write `tokenizer.bin`, and the files that transformers loads."""
        from pathlib import Path

        from lexel.formats.hf.saving import save

        save(self._runtime.definition, self._runtime.compiled.data[:], Path(folder).expanduser())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._runtime.compiled.data[:], self._runtime.cache_bytes)

    def __deepcopy__(self, memo: object = None) -> Tokenizer:
        return self

    __copy__ = __deepcopy__

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"a Tokenizer is immutable, so {name} cannot be set")

    def __repr__(self) -> str:
        return f"<lexel.Tokenizer {self._runtime.compiled.name!r} of {self.vocab_size:,} ids>"

    @lazy
    def _healer(self) -> Healer:
        from lexel.healing.healer import Healer

        return Healer(self._runtime)

    @lazy
    def _token_index(self) -> TokenIndex:
        from lexel.healing.prefixes import TokenIndex

        return TokenIndex(self.vocabulary())

    @lazy
    def _marker_ids(self) -> frozenset[int]:
        return frozenset(self.markers.values())

    @lazy
    def _ids(self) -> dict[bytes, int]:
        # If a byte token such as <0x61> and a real token have one text, the real one is later.
        ids = {token: id for id, token in enumerate(self.vocabulary()) if token}
        return ids | {token.content.encode(): token.id for token in self._runtime.rules.added}


def load(
    source: str | os.PathLike[str] | object = "lexel-52k",
    *,
    revision: str | None = None,
    pattern: str | None = None,
    special_tokens: Mapping[str, int] | None = None,
    cache_bytes: int = DEFAULT_CACHE_BYTES,
) -> Tokenizer:
    """Open a built-in name, a tiktoken encoding's, a hub id, a folder, or a tokenizer file.

    A tokenizer object of `tokenizers`, transformers or tiktoken is copied as it is now. `pattern`
    and `special_tokens` supply what a `.tiktoken` or GGUF file lacks. `cache_bytes` bounds the
    cache of merged words.
    """
    if is_built_in := source in BUILT_IN:
        source = os.path.join(os.path.dirname(__file__), "data", f"{source}.bin")
    path = os.fspath(source) if isinstance(source, os.PathLike) else source
    is_plain = revision is None and pattern is None and special_tokens is None
    # A current tokenizer.bin needs none of the imports below.
    if is_plain and isinstance(path, str) and path.endswith(".bin") and os.path.isfile(path):
        try:
            compiled = CompiledTokenizer.open(path, shared=is_built_in)
        except FormatError:
            pass  # it may be of another format; if not, the error comes again below
        else:
            if compiled.tables:
                return Tokenizer(compiled, cache_bytes)
    from lexel.formats.cache import open_compiled

    return Tokenizer(open_compiled(source, revision, pattern, special_tokens), cache_bytes)


def as_tokenizer(source: object, *, path_as_name: bool = False) -> Tokenizer:
    """`source` if it is a `Tokenizer`, and else what `load` makes of it.

    To `load` a `Path` is always a file or folder. With `path_as_name` it may also be a hub id or a
    built-in name, which the first release's `lexel.corpus` allowed.
    """
    if isinstance(source, Tokenizer):
        return source
    return load(os.fspath(source) if path_as_name and isinstance(source, os.PathLike) else source)


def runtime_of(tokenizer: Tokenizer) -> Runtime:
    """The way in for Lexel's own code, which keeps `Tokenizer`'s public names few."""
    return tokenizer._runtime  # noqa: SLF001


def from_definition(definition: Definition) -> Tokenizer:
    return Tokenizer(CompiledTokenizer.compile(definition, "the tokenizer"))


def _unpickle(content: bytes, cache_bytes: int) -> Tokenizer:
    """Stored pickles name this function, so it keeps its name and its arguments."""
    compiled = CompiledTokenizer.from_bytes(content, "a pickle")
    if not compiled.tables:
        compiled = CompiledTokenizer.compile(compiled.definition, compiled.name)
    return Tokenizer(compiled, cache_bytes)
