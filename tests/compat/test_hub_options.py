"""`from_pretrained` and a mock of the hub."""

from pathlib import Path

import pytest

import lexel
from lexel.compat import AutoTokenizer
from lexel.errors import NotFoundError, StorageError
from tests.formats.mock_hub import NEW
from tests.material import ROOT


@pytest.fixture
def served(hub, tmp_path):
    """The hub, on which `acme/tiny` is a real tokenizer."""
    lexel.load(ROOT / "tests/stored/tokenizer-v1.bin").save_pretrained(tmp_path / "saved")
    hub.commits[NEW] = {"tokenizer.json": (tmp_path / "saved/tokenizer.json").read_bytes()}
    return hub


def downloads(served):
    return sum("/resolve/" in path for path, _ in served.requests)


@pytest.mark.parametrize(
    "options",
    [{"cache_dir": "cache"}, {"token": "t"}, {"subfolder": "inner"}, {"gguf_file": "m.gguf"}],
    ids=str,
)
def test_a_mistyped_path_never_reaches_the_hub(served, options):
    Path("checkpoints").mkdir()
    with pytest.raises(NotFoundError, match="no such file or folder in checkpoints"):
        AutoTokenizer.from_pretrained("checkpoints/final", **options)
    assert served.requests == []


def test_cache_dir_gets_the_files(served):
    AutoTokenizer.from_pretrained("acme/tiny", cache_dir="cache")
    assert list(Path("cache").rglob("tokenizer.json"))
    assert not list(Path("hub-cache").rglob("tokenizer.json"))


@pytest.mark.parametrize(
    ("token", "sent"), [("mine", "Bearer mine"), (None, "Bearer for-the-mock"), (False, None)]
)
def test_token_is_the_one_that_is_sent(served, token, sent):
    AutoTokenizer.from_pretrained("acme/tiny", token=token)
    assert {header for path, header in served.requests if "acme" in path} == {sent}


def test_only_force_download_fetches_again(served):
    AutoTokenizer.from_pretrained("acme/tiny")
    served.requests.clear()
    AutoTokenizer.from_pretrained("acme/tiny")
    assert not downloads(served)
    AutoTokenizer.from_pretrained("acme/tiny", force_download=True)
    assert downloads(served)


def test_local_files_only_asks_nothing(served):
    with pytest.raises(StorageError, match="local_files_only"):
        AutoTokenizer.from_pretrained("acme/tiny", local_files_only=True)
    assert served.requests == []
    expected = AutoTokenizer.from_pretrained("acme/tiny").get_vocab()
    served.requests.clear()
    assert AutoTokenizer.from_pretrained("acme/tiny", local_files_only=True).get_vocab() == expected
    assert served.requests == []
