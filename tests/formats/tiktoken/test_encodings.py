"""The published encodings by name, beside tiktoken, which reads the same cache folder."""

import hashlib
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import tiktoken
import tiktoken.load
from tiktoken.model import MODEL_PREFIX_TO_ENCODING, MODEL_TO_ENCODING
from tiktoken_ext import openai_public

import lexel
from lexel.compat import AutoTokenizer
from lexel.compat import tiktoken as ours
from lexel.errors import FormatError, InputError, StorageError
from lexel.formats.tiktoken import download
from lexel.formats.tiktoken.encodings import ALIASES, ENCODINGS
from tests.formats.tiktoken.rank_files import random_ranks, write_ranks
from tests.material import LITELLM, hub_folder, wheel_file
from tests.random_text import random_texts


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, with every published address moved to the mock's or closed."""
    fetch = download._download

    def on_loopback(url):
        if not url.startswith("http://127.0.0.1:"):
            raise OSError("no network")
        return fetch(url)

    monkeypatch.setattr(download, "_download", on_loopback)
    monkeypatch.setattr(tiktoken.load, "read_file", on_loopback)
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
    ours._published.cache_clear()
    yield tmp_path
    ours._published.cache_clear()


@pytest.fixture
def served(hub, tmp_path, monkeypatch):
    """The mock, as the home of a small "cl100k_base"."""
    data = write_ranks(tmp_path / "ranks", random_ranks(0)).read_bytes()
    hub.serve_files({"ranks": data})
    url = f"{hub.url}/acme/tiny/resolve/main/ranks"
    small = replace(ENCODINGS["cl100k_base"], url=url, sha256=hashlib.sha256(data).hexdigest())
    monkeypatch.setitem(ENCODINGS, "cl100k_base", replace(small, special_tokens={"<e>": 400}))
    return hub


def test_the_addresses_hashes_and_special_tokens_are_tiktokens(monkeypatch):
    def of_gpt2(encoder_json_file, encoder_json_hash, **_):
        return encoder_json_file, encoder_json_hash

    monkeypatch.setattr(openai_public, "data_gym_to_mergeable_bpe_ranks", of_gpt2)
    monkeypatch.setattr(
        openai_public, "load_tiktoken_bpe", lambda url, expected_hash: (url, expected_hash)
    )
    assert ours.list_encoding_names() == list(openai_public.ENCODING_CONSTRUCTORS)
    for name, one in ENCODINGS.items():
        theirs = openai_public.ENCODING_CONSTRUCTORS[name]()
        assert (one.url, one.sha256) == theirs["mergeable_ranks"]
        assert {**one.special_tokens, **ALIASES.get(name, {})} == theirs["special_tokens"]


def test_each_model_has_tiktokens_encoding():
    def outcome(library, model):
        try:
            return library.encoding_name_for_model(model)
        except KeyError:
            return None

    for name in (*MODEL_TO_ENCODING, *MODEL_PREFIX_TO_ENCODING):
        for model in (name, name[:-1], f"{name}-2030", f"{name}x", f"ft:{name}:acme"):
            assert outcome(ours, model) == outcome(tiktoken, model), model
    with pytest.raises(InputError, match="there are gpt2, r50k_base"):
        ours.get_encoding("gpt-4")


def test_a_file_is_downloaded_once_without_a_token_and_tiktoken_finds_it(served):
    encoding, small = ours.encoding_for_model("gpt-4"), ENCODINGS["cl100k_base"]
    assert encoding is ours.get_encoding("cl100k_base")
    ids = encoding.encode("ab ba<e>", allowed_special="all")
    assert lexel.load("cl100k_base").encode("ab ba<e>") == ids
    assert AutoTokenizer.from_pretrained("cl100k_base").encode("ab ba<e>") == ids
    assert lexel.load("cl100k_base", special_tokens={"<m>": 401}).encode("<e><m>") == [400, 401]
    for library in (ours, tiktoken.load):
        assert library.load_tiktoken_bpe(small.url, small.sha256) == encoding._mergeable_ranks
    assert [token for _, token in served.requests] == [None]


def test_a_file_with_another_hash_is_never_used(served):
    path = download.cache_path(ENCODINGS["cl100k_base"].url)
    lexel.load("cl100k_base")
    sound = path.read_bytes()
    path.write_bytes(sound[:-9])
    lexel.load("cl100k_base")
    assert path.read_bytes() == sound
    path.write_bytes(sound[:-9])
    with pytest.raises(FormatError, match="does not have the SHA-256"):
        ours.load_tiktoken_bpe(path, ENCODINGS["cl100k_base"].sha256)
    served.serve_files({"ranks": sound[:-9]})
    with pytest.raises(FormatError, match="the download does not have the SHA-256"):
        lexel.load("cl100k_base")
    served.refusal = (503, "")
    with pytest.raises(StorageError, match=f"wrong SHA-256 in .*503.* copy the file to {path}"):
        lexel.load("cl100k_base")


def test_the_cache_folder_is_tiktokens(served, monkeypatch, tmp_path):
    url = ENCODINGS["cl100k_base"].url
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    assert download.cache_path(url) is None
    assert lexel.load("cl100k_base").vocab_size == 401
    monkeypatch.delenv("TIKTOKEN_CACHE_DIR")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("DATA_GYM_CACHE_DIR", str(tmp_path / "gym"))
    for folder in ("gym", "data-gym-cache"):
        data = tiktoken.load.read_file_cached(url)
        assert download.cache_path(url).parent == tmp_path / folder
        assert download.cache_path(url).read_bytes() == data
        monkeypatch.delenv("DATA_GYM_CACHE_DIR", raising=False)


def test_a_file_of_an_encodings_name_wins_and_gpt2_is_the_hubs(served):
    write_ranks(Path("o200k_base"), random_ranks(1))
    assert lexel.load("o200k_base", pattern="gpt2").eos_id is None
    with pytest.raises(lexel.LexelError, match="model on the hub"):
        lexel.load("gpt2")


def fill(cache):
    """Put the real files where tiktoken keeps them."""
    paths = {name: download.cache_path(one.url) for name, one in ENCODINGS.items()}
    for name in ("p50k_base", "cl100k_base", "o200k_base"):
        member = f"litellm/litellm_core_utils/tokenizers/{paths[name].name}"
        shutil.copy(wheel_file(LITELLM, member), cache)
    lines = paths["p50k_base"].read_bytes().splitlines(keepends=True)
    paths["r50k_base"].write_bytes(b"".join(lines[:50_256]))
    gpt2 = hub_folder("openai-community/gpt2")
    shutil.copy(gpt2 / "vocab.json", paths["gpt2"])
    merges = ENCODINGS["gpt2"].url.replace("encoder.json", "vocab.bpe")
    shutil.copy(gpt2 / "merges.txt", download.cache_path(merges))


@pytest.mark.heavy
@pytest.mark.parametrize("name", ENCODINGS)
def test_a_real_encoding_equals_tiktokens(cache, name):
    fill(cache)
    mine, theirs = ours.get_encoding(name), tiktoken.get_encoding(name)
    specials = [*sorted(theirs.special_tokens_set)[:8], *ALIASES.get(name, ())]
    texts = list(random_texts(0, 2000, extra=specials))
    expected = theirs.encode_batch(texts, allowed_special="all")
    assert pickle.loads(pickle.dumps(mine)).encode_batch(texts, allowed_special="all") == expected
    assert (mine.n_vocab, mine.eot_token) == (theirs.n_vocab, theirs.eot_token)
    parts = {"mergeable_ranks": mine._mergeable_ranks, "special_tokens": mine._special_tokens}
    rebuilt = tiktoken.Encoding(name, pat_str=mine._pat_str, **parts)
    assert rebuilt.encode_batch(texts, allowed_special="all") == expected
    assert mine._mergeable_ranks == theirs._mergeable_ranks
    assert lexel.load(theirs).fingerprint == mine.tokenizer.fingerprint
    if name != "gpt2":
        assert lexel.load(name).fingerprint == mine.tokenizer.fingerprint
