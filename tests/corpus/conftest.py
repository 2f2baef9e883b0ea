import pytest
import tokenizers

import lexel
from lexel.corpus.shards import sharding
from lexel.models.spelling import spell
from tests.corpus.samples import jsonl, prose, saved


@pytest.fixture(scope="session")
def small_folder(tmp_path_factory):
    """A vocabulary of the bytes (id = value), then <s>, </s> and <sep>. It adds BOS."""
    vocabulary = {spell(bytes([byte])): byte for byte in range(256)}
    built = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    built.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    built.decoder = tokenizers.decoders.ByteLevel()
    built.add_special_tokens(["<s>", "</s>", "<sep>"])
    built.post_processor = tokenizers.processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", 256)]
    )
    folder = tmp_path_factory.mktemp("small")
    built.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"bos_token": "<s>", "eos_token": "</s>"}')
    return folder


@pytest.fixture(scope="session")
def small(small_folder, private_cache):
    return lexel.load(small_folder)


@pytest.fixture
def small_units(monkeypatch):
    """Make a few kilobytes go through as many units and checkpoints as a large corpus."""
    for name in ("UNIT_BYTES", "CHAT_UNIT_BYTES", "RAY_UNIT_BYTES"):
        monkeypatch.setattr(sharding, name, 1000)


@pytest.fixture
def corpus(tmp_path):
    return saved(tmp_path / "corpus.jsonl", jsonl(prose(200)))
