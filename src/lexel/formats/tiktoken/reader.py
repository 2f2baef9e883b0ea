"""tiktoken's rank files: each line is a token in base64 and its id, which is also its rank."""

import binascii
import json
from collections.abc import Mapping
from pathlib import Path

from lexel._support.files import read_text
from lexel.definition import MAX_VOCAB_SIZE, Definition, Rules, Settings, check_size
from lexel.errors import DetailedError, FormatError, InputError, UnsupportedError, located
from lexel.formats.hf.config import read_config
from lexel.formats.ranks import cuts
from lexel.formats.tiktoken import kimi, llama
from lexel.formats.tiktoken.encodings import ENCODINGS, END
from lexel.formats.tiktoken.rust_regex import pre_tokenizers_for
from lexel.models.bpe import Bpe
from lexel.models.spelling import spell, unspell
from lexel.pipeline import patterns

_MAX_LINE_ENDS = 4 * MAX_VOCAB_SIZE  # room for CRLF and blank lines


def read(
    path: Path, *, pattern: str | None, special_tokens: Mapping[str, int] | None = None
) -> Definition:
    """`pattern` is a name or a regex in tiktoken's syntax. Only Llama and Kimi need none."""
    ranks = read_ranks(path)
    if pattern is not None:
        published = ENCODINGS.get(pattern)
        if special_tokens is None and published and published.rank_count == len(ranks):
            special_tokens = published.special_tokens
        return _of_file(path, ranks, pattern, special_tokens or {})
    if known := llama.recognise(ranks):
        return known.completed(
            _of_file(path, ranks, known.pattern, known.special_tokens(len(ranks)))
        )
    if kimi.is_named_in(config := read_config(path.parent, family_matters=False)):
        return kimi.completed(_of_file(path, ranks, patterns.KIMI, {}), config)
    raise InputError(
        "a rank file holds no pattern; pass pattern= with a regex or a name "
        'such as "gpt2", "cl100k_base" or "o200k_base"',
        place=str(path),
        option="pattern",
    )


def _of_file(
    path: Path, ranks: Mapping[bytes, int], pattern: str, special_tokens: Mapping[str, int]
) -> Definition:
    try:
        return from_ranks(ranks, pattern, special_tokens)
    except DetailedError as error:
        raise located(error, path) from None


def published_ranks(name: str, data: bytes) -> dict[bytes, int]:
    """The ranks in the file of one of `ENCODINGS`, whose hash has been checked."""
    if name == "gpt2":  # its file is a vocab.json
        return {unspell(text) or b"": id for text, id in json.loads(data).items() if text != END}
    return parse_ranks(data.decode(), name)


def read_ranks(path: Path) -> dict[bytes, int]:
    return parse_ranks(read_text(path), path)


def parse_ranks(text: str, path: object) -> dict[bytes, int]:
    ranks: dict[bytes, int] = {}
    if (lines := text.count("\n") + text.count("\r")) > _MAX_LINE_ENDS:
        raise FormatError(f"{path}: {lines:,} line ends, past the limit of {_MAX_LINE_ENDS:,}")
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not (fields := line.split(None, 2)):
            continue
        try:
            written, rank = fields
            # Whisper's files spell an empty token "=".
            token = b"" if written == "=" else binascii.a2b_base64(written, strict_mode=True)
            id = int(rank)
        except ValueError:
            raise FormatError(
                f"{path} line {number}: expected a token in base64 and its rank, not {line[:60]!r}"
            ) from None
        if ranks.setdefault(token, id) != id:
            raise FormatError(f"{path} line {number}: {token[:60]!r} already has a rank")
        if len(ranks) > MAX_VOCAB_SIZE:
            raise FormatError(f"{path}: more ranks than the limit of {MAX_VOCAB_SIZE:,}")
    if not ranks:
        raise FormatError(f"{path}: the rank file is empty")
    return ranks


def from_ranks(
    ranks: Mapping[bytes, int], pattern: str, special_tokens: Mapping[str, int]
) -> Definition:
    pre_tokenizers = pre_tokenizers_for(pattern, drop_unmatched=True)
    if not all(isinstance(token, bytes) for token in ranks):
        raise TypeError("ranks must map bytes to ids")
    if missing := [byte for byte in range(256) if bytes([byte]) not in ranks]:
        raise UnsupportedError(
            f"{len(missing)} of the 256 bytes have no rank (the first is 0x{missing[0]:02X}), "
            "so some text could not be encoded"
        )
    if (lowest := min(ranks.values())) < 0:
        raise FormatError(f"the rank {lowest} is negative")
    size = max(ranks.values()) + 1
    check_size(size, max(map(len, ranks)))
    tokens: list[str | None] = [None] * size
    for token, id in ranks.items():
        if tokens[id] is not None:
            raise FormatError(f"two tokens have the rank {id}")
        tokens[id] = spell(token)
    ids = {token: id for id, token in enumerate(tokens) if token}
    model = Bpe(tuple(tokens), tuple(cuts(ids, ids)), ignore_merges=True)
    settings = Settings({"eos": special_tokens[END]} if END in special_tokens else {})
    rules = Rules(pre_tokenizers=pre_tokenizers)
    return Definition(model, rules, settings).with_special_tokens(special_tokens)
