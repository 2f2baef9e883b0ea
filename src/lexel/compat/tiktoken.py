"""tiktoken's functions and its `Encoding` class, with their arguments and errors."""

import os
import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from collections.abc import Set as AbstractSet
from functools import cache, cached_property, lru_cache
from itertools import accumulate, islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lexel._support.files import read_bytes
from lexel._support.text_decoding import decode_text
from lexel.chat.render.markers import any_of
from lexel.errors import FormatError, InputError
from lexel.formats.cache import open_encoding
from lexel.formats.tiktoken.download import cached_download, has_hash
from lexel.formats.tiktoken.encodings import ALIASES, ENCODINGS
from lexel.formats.tiktoken.openai_models import encoding_of
from lexel.formats.tiktoken.reader import from_ranks, parse_ranks
from lexel.formats.tiktoken.rust_regex import NAMED_PATTERNS
from lexel.tokenizer import Tokenizer, from_definition, runtime_of

if TYPE_CHECKING:
    from lexel._support.arrays import Ids

__all__ = [
    "Encoding",
    "encoding_for_model",
    "encoding_name_for_model",
    "get_encoding",
    "list_encoding_names",
    "load_tiktoken_bpe",
]

_CONTINUATIONS = bytes(range(0x80, 0xC0))

Allowed = Literal["all"] | AbstractSet[str]
Disallowed = Literal["all"] | Collection[str]


class _UnknownTokenError(InputError, KeyError):
    """tiktoken raises KeyError for a token, an id or a model that it lacks."""


def list_encoding_names() -> list[str]:
    """The names that `get_encoding` takes."""
    return list(ENCODINGS)


def get_encoding(encoding_name: str) -> "Encoding":
    """A published encoding, from tiktoken's cache folder, into which it is downloaded once."""
    if not isinstance(encoding_name, str) or encoding_name not in ENCODINGS:
        raise InputError(
            f"no encoding is named {encoding_name!r}; there are {', '.join(ENCODINGS)}"
        )
    return _published(encoding_name)


def encoding_name_for_model(model_name: str) -> str:
    """The name of the encoding that one of OpenAI's models uses."""
    if (name := encoding_of(model_name)) is None:
        raise _UnknownTokenError(
            f"the encoding of the model {model_name!r} is not known; name it to get_encoding"
        )
    return name


def encoding_for_model(model_name: str) -> "Encoding":
    """The encoding that one of OpenAI's models uses."""
    return get_encoding(encoding_name_for_model(model_name))


def load_tiktoken_bpe(
    tiktoken_bpe_file: str | os.PathLike[str], expected_hash: str | None = None
) -> dict[bytes, int]:
    """The ranks in a rank file, at a path or an HTTP address. The hash is a SHA-256."""
    name = os.fspath(tiktoken_bpe_file)
    if name.startswith(("http://", "https://")):
        data = cached_download(name, expected_hash)
    elif not has_hash(data := read_bytes(Path(name)), expected_hash):
        raise FormatError(f"{name}: it does not have the SHA-256 {expected_hash}")
    return parse_ranks(decode_text(data, name), name)


class Encoding:
    """tiktoken's class of this name, running on Lexel."""

    def __init__(
        self,
        name: str,
        *,
        pat_str: str,
        mergeable_ranks: dict[bytes, int],
        special_tokens: dict[str, int],
        explicit_n_vocab: int | None = None,
    ) -> None:
        self._mergeable_ranks = mergeable_ranks
        # tiktoken lets texts share an id. One of them, or the ordinary token, decodes it.
        ranks = set(mergeable_ranks.values())
        texts = {id: text for text, id in reversed(special_tokens.items()) if id not in ranks}
        definition = from_ranks(mergeable_ranks, pat_str, {t: id for id, t in texts.items()})
        self._set_up(name, pat_str, special_tokens, from_definition(definition))
        count = len(mergeable_ranks) + len(special_tokens)
        if explicit_n_vocab and not explicit_n_vocab == count == self.n_vocab:
            raise InputError(
                f"explicit_n_vocab is {explicit_n_vocab}, but there are {count} tokens "
                f"and the highest id is {self.max_token_value}"
            )

    def _set_up(
        self, name: str, pat_str: str, special_tokens: dict[str, int], tokenizer: Tokenizer
    ) -> None:
        self.name, self.tokenizer = name, tokenizer
        # tiktoken's documented way to extend an encoding reads these two, and the ranks.
        self._pat_str, self._special_tokens = pat_str, special_tokens
        self._special_ids = frozenset(special_tokens.values())
        self._specials = frozenset(special_tokens)
        self._has_aliases = len(tokenizer.markers) < len(special_tokens)
        self.max_token_value = tokenizer.vocab_size - 1

    def __repr__(self) -> str:
        return f"<Encoding {self.name!r}>"

    @property
    def n_vocab(self) -> int:
        """One more than the highest id."""
        return self.max_token_value + 1

    @property
    def eot_token(self) -> int:
        """The id of `<|endoftext|>`."""
        return self._special_tokens["<|endoftext|>"]

    @cached_property
    def special_tokens_set(self) -> set[str]:
        """The text of each special token."""
        return set(self._specials)

    def is_special_token(self, token: int) -> bool:
        """Whether an id is a special token's."""
        return token in self._special_ids

    def token_byte_values(self) -> list[bytes]:
        """The bytes of every ordinary token, sorted."""
        return list(self._sorted_tokens)

    def encode_ordinary(self, text: str) -> list[int]:
        """The ids of `text`, with special tokens read as ordinary text."""
        return self.tokenizer.encode(_joined(text), plain=True)

    def encode(
        self,
        text: str,
        *,
        allowed_special: Allowed = frozenset(),
        disallowed_special: Disallowed = "all",
    ) -> list[int]:
        """Special tokens that are allowed become ids, those disallowed raise, the rest are text."""
        allowed = self._checked((text,), allowed_special, disallowed_special)
        return self._encode(_joined(text), allowed)

    def encode_to_numpy(
        self,
        text: str,
        *,
        allowed_special: Allowed = frozenset(),
        disallowed_special: Disallowed = "all",
    ) -> "Ids":
        """What `encode` gives, as a NumPy array."""
        import numpy as np

        allowed = self._checked((text,), allowed_special, disallowed_special)
        if self._needs_cutting(allowed):
            return np.array(self._encode(_joined(text), allowed), dtype=np.uint32)
        return self.tokenizer.encode_fast(_joined(text), dtype=np.uint32, plain=not allowed)

    def encode_ordinary_batch(self, text: list[str], *, num_threads: int = 8) -> list[list[int]]:
        """What `encode_ordinary` gives for each text."""
        return self.encode_batch(text, num_threads=num_threads, disallowed_special=())

    def encode_batch(
        self,
        text: list[str],
        *,
        num_threads: int = 8,
        allowed_special: Allowed = frozenset(),
        disallowed_special: Disallowed = "all",
    ) -> list[list[int]]:
        """What `encode` gives for each text."""
        texts = list(map(_joined, text))
        allowed = self._checked(texts, allowed_special, disallowed_special)
        if self._needs_cutting(allowed):
            return [self._encode(one, allowed) for one in texts]
        threads = min(num_threads, os.cpu_count() or 1)
        return self.tokenizer.encode_batch(texts, threads=threads, plain=not allowed).tolist()

    def encode_with_unstable(
        self,
        text: str,
        *,
        allowed_special: Allowed = frozenset(),
        disallowed_special: Disallowed = "all",
    ) -> tuple[list[int], list[list[int]]]:
        """The ids that more text cannot change, and the ways in which the rest may go on."""
        allowed = self._checked((text,), allowed_special, disallowed_special)
        runtime = runtime_of(self.tokenizer)
        text = _joined(text)
        ids = self._encode(text, allowed)
        last = list(runtime.pipeline.pieces(_finder(allowed).split(text)[-1], plain=True))[-1:]
        if not last or isinstance(last[0], int):
            return ids, []
        stable = len(ids) - len(runtime.encode_piece(last[0]))
        # More text can join blank pieces that are now apart.
        while stable and self._is_blank(ids[stable]) and self._is_blank(ids[stable - 1]):
            stable -= 1
        rest = self.decode_bytes(ids[stable:])
        ways: set[tuple[int, ...]] = {
            (self._mergeable_ranks[token],) for token in self._starting_with(rest)
        }
        for cut in range(1, len(rest)):
            for token in self._starting_with(rest[cut:]):
                longer = rest[:cut] + token
                try:
                    way = self.encode_ordinary(longer.decode())
                except UnicodeDecodeError:
                    way = runtime.encode_piece(longer)
                ends = list(accumulate(map(len, self.decode_tokens_bytes(way))))
                ways.add(tuple(way[: bisect_left(ends, len(rest)) + 1]))
        head, final = rest.decode()[:-1].encode(), rest.decode()[-1]
        if head and final.isspace() and final not in "\x1c\x1d\x1e\x1f":
            ways.add((*runtime.encode_piece(head), *runtime.encode_piece(final.encode())))
        return ids[:stable], list(map(list, ways))

    def encode_single_token(self, text_or_bytes: str | bytes) -> int:
        """The id of exactly this token. Raises KeyError if there is none."""
        data = text_or_bytes.encode() if isinstance(text_or_bytes, str) else text_or_bytes
        id = self._mergeable_ranks.get(data)
        id = self._special_tokens.get(data.decode(errors="surrogateescape")) if id is None else id
        if id is None:
            raise _UnknownTokenError(f"{data[:60]!r} is not a token")
        return id

    def decode_bytes(self, tokens: Sequence[int]) -> bytes:
        """The exact bytes of the ids."""
        try:
            return self.tokenizer.decode_bytes(tokens)
        except InputError as error:
            raise _UnknownTokenError(str(error)) from None

    def decode(self, tokens: Sequence[int], errors: str = "replace") -> str:
        """The text of the ids. `errors` is as for `bytes.decode`."""
        return self.decode_bytes(tokens).decode("utf-8", errors)

    def decode_single_token_bytes(self, token: int) -> bytes:
        """The bytes of one id."""
        return self.decode_bytes([token])

    def decode_tokens_bytes(self, tokens: Sequence[int]) -> list[bytes]:
        """The bytes of each id."""
        return list(map(self.decode_single_token_bytes, tokens))

    def decode_with_offsets(self, tokens: Sequence[int]) -> tuple[str, list[int]]:
        """The text, and for each token the first character that it has a byte of."""
        parts = self.decode_tokens_bytes(tokens)
        begun = accumulate((len(part.translate(None, _CONTINUATIONS)) for part in parts), initial=0)
        pairs = zip(begun, parts, strict=False)
        return b"".join(parts).decode(), [max(n - (p[0] in _CONTINUATIONS), 0) for n, p in pairs]

    def decode_batch(
        self, batch: Sequence[Sequence[int]], *, errors: str = "replace", num_threads: int = 8
    ) -> list[str]:
        """`num_threads` is a limit, and one thread is enough."""
        return [self.decode(tokens, errors) for tokens in batch]

    def decode_bytes_batch(
        self, batch: Sequence[Sequence[int]], *, num_threads: int = 8
    ) -> list[bytes]:
        """What `decode_bytes` gives for each row."""
        return list(map(self.decode_bytes, batch))

    def _checked(
        self, texts: Sequence[str], allowed: Allowed, disallowed: Disallowed
    ) -> frozenset[str]:
        """The special tokens that are allowed, once no text is found to hold a disallowed one."""
        if isinstance(allowed, str) and allowed != "all":
            raise TypeError('allowed_special is "all" or a set of texts')
        allowed = self._specials if allowed == "all" else self._specials.intersection(allowed)
        if disallowed == "all":
            disallowed = self._specials - allowed if allowed else self._specials
        if disallowed:
            search = _finder(frozenset(disallowed)).search
            for text in texts:
                if found := search(text):
                    raise InputError(
                        f"the text holds the disallowed special token {found[0]!r}; to make it "
                        f"an id pass allowed_special={{{found[0]!r}}}, and to keep special "
                        "tokens as text pass disallowed_special=()"
                    )
        return allowed

    def _needs_cutting(self, allowed: frozenset[str]) -> bool:
        """The kernel matches all special tokens or none."""
        return bool(allowed) and (self._has_aliases or len(allowed) < len(self._specials))

    def _encode(self, text: str, allowed: frozenset[str]) -> list[int]:
        if not allowed or not self._needs_cutting(allowed):
            return self.tokenizer.encode(text, plain=not allowed)
        first, *rest = _finder(allowed).split(text)
        ids = self.tokenizer.encode(first, plain=True)
        for special, after in zip(rest[::2], rest[1::2], strict=True):
            ids += [self._special_tokens[special], *self.tokenizer.encode(after, plain=True)]
        return ids

    def _is_blank(self, id: int) -> bool:
        return id not in self._special_ids and not self.decode_bytes([id]).strip(b" \n\t")

    def _starting_with(self, prefix: bytes) -> Iterator[bytes]:
        later = islice(self._sorted_tokens, bisect_left(self._sorted_tokens, prefix), None)
        return takewhile(lambda token: token.startswith(prefix), later)

    @cached_property
    def _mergeable_ranks(self) -> dict[bytes, int]:
        """A published encoding makes these only if they are asked for."""
        tokens = enumerate(self.tokenizer.vocabulary())
        return {token: id for id, token in tokens if token and id not in self._special_ids}

    @cached_property
    def _sorted_tokens(self) -> list[bytes]:
        return sorted(self._mergeable_ranks)


@cache
def _published(name: str) -> Encoding:
    """Made without the constructor, which would compile the ranks in every process."""
    specials = {**ENCODINGS[name].special_tokens, **ALIASES.get(name, {})}
    encoding = Encoding.__new__(Encoding)
    tokenizer = Tokenizer(open_encoding(name, None))
    encoding._set_up(name, NAMED_PATTERNS[name], specials, tokenizer)  # noqa: SLF001
    return encoding


@lru_cache(maxsize=128)
def _finder(texts: frozenset[str]) -> re.Pattern[str]:
    return re.compile(f"({any_of(texts)})")


def _joined(text: str) -> str:
    """tiktoken takes two surrogates that make a pair for their character."""
    if not str.isascii(text):
        try:
            text.encode("utf-32")  # the quickest way to find a surrogate
        except UnicodeEncodeError:
            return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text
