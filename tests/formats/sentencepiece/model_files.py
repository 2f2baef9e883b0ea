"""SentencePiece models for tests: trained by the library, or written piece by piece."""

import io
from functools import cache

import sentencepiece
from sentencepiece import sentencepiece_model_pb2 as proto

from tests.material import ROOT
from tests.random_text import random_texts

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)


@cache
def trained(kind, **options):
    prose = (ROOT / "LICENSE").read_text().splitlines()
    lines = prose + [text.replace("\0", "") for text in random_texts(0, 300)]
    options = {name: list(v) if isinstance(v, tuple) else v for name, v in options.items()}
    usual = {"vocab_size": 900, "hard_vocab_limit": False, "character_coverage": 0.99}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        model_type=kind,
        num_threads=1,
        minloglevel=2,
        **usual | options,
    )
    return model.getvalue()


def written(kind, pieces, trainer=(), **normalizer):
    """`pieces` are (text, score) or (text, score, type), and follow "<unk>"."""
    model = proto.ModelProto(
        trainer_spec={"model_type": kind, **dict(trainer)},
        normalizer_spec={"remove_extra_whitespaces": False, **normalizer},
    )
    for piece in [("<unk>", 0, UNKNOWN), *pieces]:
        model.pieces.add(**dict(zip(("piece", "score", "type"), piece, strict=False)))
    return model.SerializeToString()


def library(data):
    return sentencepiece.SentencePieceProcessor(model_proto=data)
