"""BERT's `vocab.txt`: a WordPiece token on each line, whose number is its id."""

from dataclasses import replace
from pathlib import Path

from lexel._support.files import read_text
from lexel.decoders import Decoding, WordPieceDecoder
from lexel.definition import MAX_VOCAB_SIZE, BertNormalizer, BertPreTokenizer, Definition, Rules
from lexel.errors import FormatError, UnsupportedError
from lexel.formats.hf.class_tokens import added_tokens, class_post_processor
from lexel.formats.hf.config import content_of, read_config, read_settings
from lexel.formats.hf.folder import TOKENIZER
from lexel.formats.hf.json_node import Node, shown
from lexel.formats.hf.tokenizer_json import check_normalizers
from lexel.formats.hf.vocab import read_tokens
from lexel.models.wordpiece import WordPiece
from lexel.pipeline import unicode


def read(path: Path) -> Definition:
    config = read_config(path.parent, family_matters=True)
    config = replace(config, family=config.family or "bert")
    if config.family not in ("bert", "mpnet"):
        raise UnsupportedError(
            f"{config.folder}: {path.name} does not hold the rules of the class "
            f"{shown(config.family)}; save it with transformers, which writes a {TOKENIZER}"
        )
    options, vocab = config.main, _vocab(path)
    if options["never_split"].value or not options["do_basic_tokenize"].get(bool, True):
        raise UnsupportedError(
            f"{options.file}: never_split and do_basic_tokenize are not supported"
        )
    unknown = content_of(config.named_tokens().get("unk", options["unk_token"]))
    if unknown not in vocab:
        raise FormatError(f"{path}: not a WordPiece vocabulary, since no line is {shown(unknown)}")
    model = WordPiece(read_tokens(Node(vocab, path, "the vocabulary")), unk_id=vocab[unknown])
    lowers = options["do_lower_case"].get(bool, True)
    normalizer = BertNormalizer(
        handle_chinese_chars=options["tokenize_chinese_chars"].get(bool, True),
        strip_accents=options["strip_accents"].get(bool, lowers),
        lowercase=lowers,
    )
    added = added_tokens(config, model.tokens)
    around = class_post_processor(config, added)
    decoding = Decoding(byte_level=False, steps=(WordPieceDecoder(),))
    definition = Definition(
        model, Rules(added, (normalizer,), (BertPreTokenizer(),), around, decoding)
    )
    check_normalizers(Node(None, path, "the normalizer"), definition.rules)
    return replace(definition, settings=read_settings(config, definition))


def _vocab(path: Path) -> dict[str, int]:
    """As in the reference, a line loses its last whitespace, and of two alike the later wins."""
    whitespace = unicode.characters("whitespace")
    text = read_text(path).rstrip(" \t\r\n")
    text = text if "\n" in text else text.replace("\r", "\n")
    if text.count("\n") >= MAX_VOCAB_SIZE:
        raise FormatError(f"{path}: over the limit of {MAX_VOCAB_SIZE:,} lines")
    return {line.rstrip(whitespace): id for id, line in enumerate(text.split("\n"))}
