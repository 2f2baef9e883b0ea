"""Finding files on disk, and on a mock of the hub."""

import logging
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_hub_download, scan_cache_dir, snapshot_download

import lexel
from lexel.assistant.model_files import find_gguf
from lexel.errors import InputError, NotFoundError, StorageError
from lexel.formats import hub as hub_module
from lexel.formats.hf.folder import tokenizer_files
from lexel.formats.registry import COMPILED, FORMATS
from lexel.formats.resolver import resolve_tokenizer as resolve
from tests.formats.mock_hub import NEW, OLD

pytestmark = pytest.mark.usefixtures("hub")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def waits(monkeypatch):
    """The seconds that Lexel has slept, each time."""
    seconds = []
    monkeypatch.setattr(hub_module, "time", SimpleNamespace(sleep=seconds.append))
    return seconds


def test_local_paths_win_and_home_is_expanded(hub, tmp_path, monkeypatch):
    (tmp_path / "acme/tiny").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert resolve("acme/tiny") == Path("acme/tiny")
    assert resolve(Path("~/acme")) == resolve("~/acme") == tmp_path / "acme"
    with pytest.raises(InputError, match="only a hub id can have a revision"):
        resolve("acme/tiny", revision="main")
    assert hub.requests == []


@pytest.mark.parametrize(
    "source",
    [
        *("./gone", "../gone", "/gone/x", "~/gone", "a/b/c", "gone/", "my model", r"C:\gone"),
        *("tokenizer.json", "x/Model.GGUF", "checkpoints/final", Path("acme/tiny")),
    ],
)
def test_a_missing_path_never_reaches_the_hub(hub, source):
    Path("checkpoints").mkdir()
    with pytest.raises(NotFoundError, match="cannot read"):
        resolve(source)
    assert hub.requests == []


def test_a_revision_means_the_hub_despite_a_folder_of_the_owners_name():
    Path("acme").mkdir()
    assert contents(resolve("acme/tiny", revision="v1")) == {"tokenizer.json": b"old"}


@pytest.mark.parametrize(
    ("source", "revision", "error"),
    [
        *((source, None, TypeError) for source in (None, 5, b"acme/tiny")),
        ("acme/tiny", 5, TypeError),
        *((source, None, InputError) for source in ("", "a\0b", "a--b/c")),
        ("x" * 5000, None, (StorageError, NotFoundError)),
    ],
)
def test_nonsense_is_refused(source, revision, error):
    with pytest.raises(error):
        resolve(source, revision=revision)


def test_only_tokenizer_files_come_quietly_and_with_the_users_token(hub, capfd, monkeypatch):
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "handlers", [logging.StreamHandler()])
    folder = resolve("acme/tiny")
    assert contents(folder) == {"tokenizer.json": b"new", "chat_template.jinja": b"chat"}
    assert {token for path, token in hub.requests if "acme" in path} == {"Bearer for-the-mock"}
    assert capfd.readouterr() == ("", "")


def test_another_librarys_file_comes_only_in_place_of_a_tokenizer_json(hub):
    others = {"spiece.model": b"pieces", "vocab.txt": b"words"}
    hub.commits = {OLD: others, NEW: {"tokenizer.json": b"new", **others}}
    for _ in ("from the hub", "from its cache"):
        assert contents(resolve("acme/tiny")) == {"tokenizer.json": b"new"}
        assert contents(resolve("acme/tiny", revision="v1")) == {"spiece.model": b"pieces"}
        hub.refusal = (503, "")


def test_the_vocabulary_that_is_fetched_is_the_one_that_a_folder_would_give():
    ways = [way for format in FORMATS if format is not COMPILED for way in format.in_folder]
    for at, way in enumerate(ways):
        assert tokenizer_files([name for later in ways[at:] for name in later]) == sorted(way)


def test_a_second_load_asks_once_and_sees_a_new_commit(hub):
    hub.refs["main"] = OLD
    first = resolve("acme/tiny")
    hub.requests.clear()
    assert resolve("acme/tiny") == first
    assert len(hub.requests) == 1
    hub.refs["main"] = NEW
    assert contents(resolve("acme/tiny"))["tokenizer.json"] == b"new"


def test_a_partly_cached_model_is_completed():
    (resolve("acme/tiny") / "chat_template.jinja").unlink()
    assert (resolve("acme/tiny") / "chat_template.jinja").exists()


@pytest.mark.parametrize(
    ("outage", "reason"),
    [
        ("stopped", "cannot be reached"),
        ("silent", "cannot be reached"),
        ("failing", "answered HTTP 503"),
        ("offline", "HF_HUB_OFFLINE is set"),
    ],
)
def test_without_the_hub_its_cache_serves(hub, monkeypatch, outage, reason):
    folder = resolve("acme/tiny")
    hub.refusal = (503, "")
    if outage == "stopped":
        hub.stop()
    if outage == "silent":
        hub.silent = True
        monkeypatch.setattr(hub_module, "TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", outage == "offline")
    assert resolve("acme/tiny") == folder
    with pytest.raises(StorageError, match=f"^acme/other .*{reason}.*$"):
        resolve("acme/other")


@pytest.mark.parametrize(
    ("refusal", "error", "words"),
    [
        ((404, "RepoNotFound"), NotFoundError, "not a file, a folder or a model on the hub"),
        ((401, "RepoNotFound"), NotFoundError, "if it is a private model, log in"),
        ((401, ""), StorageError, "refused access with HTTP 401; log in"),
        ((401, "GatedRepo"), StorageError, "is gated: ask for access"),
        ((403, ""), StorageError, "refused access with HTTP 403"),
        ((429, ""), StorageError, "answered HTTP 429"),
    ],
)
def test_each_refusal_is_one_line(hub, waits, refusal, error, words):
    hub.refusal = refusal
    with pytest.raises(error, match=f"^acme/tiny .*{words}.*$"):
        resolve("acme/tiny")


def test_an_unknown_revision_is_named():
    resolve("acme/tiny")
    with pytest.raises(NotFoundError, match='no branch, tag or commit "v9"'):
        resolve("acme/tiny", revision="v9")


def test_a_model_without_a_tokenizer_is_refused(hub):
    hub.commits[NEW] = {"model.safetensors": b"weights", "config.json": b"{}"}
    with pytest.raises(NotFoundError, match="has no tokenizer files"):
        resolve("acme/tiny")


def test_a_mirror_needs_no_tree_listing_unless_it_lists_no_siblings(hub):
    resolve("acme/tiny")
    assert not any("/tree/" in path for path, _ in hub.requests)
    hub.has_tree, hub.has_siblings = True, False
    assert contents(resolve("acme/tiny", "v1")) == {"tokenizer.json": b"old"}


@pytest.mark.parametrize(
    ("headers", "wait"),
    [({"Retry-After": 2}, 2), ({"RateLimit": '"api";r=0;t=3'}, 3), ({"Retry-After": "soon"}, 1)],
)
def test_a_short_wait_is_sat_out(hub, waits, headers, wait):
    hub.busy = {"/api/models/acme": headers}
    assert contents(resolve("acme/tiny"))["tokenizer.json"] == b"new"
    assert waits == [wait]


def test_a_refused_download_is_tried_again(hub):
    hub.busy = {"/tokenizer.json": {"Retry-After": 0}}
    assert contents(resolve("acme/tiny"))["tokenizer.json"] == b"new"
    assert not hub.busy


def test_a_long_wait_is_not(hub, waits):
    hub.busy = {"/api/models/acme": {"Retry-After": 300}}
    with pytest.raises(StorageError, match="HTTP 429"):
        resolve("acme/tiny")
    assert waits == []


WHOLE = dict.fromkeys(["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"], b"{}")


@pytest.mark.parametrize("filled_by", ["Lexel", "the client"])
def test_a_cache_that_lacks_only_unused_files_serves_quietly(hub, caplog, filled_by):
    hub.serve_files(WHOLE | dict.fromkeys(["merges.txt", "vocab.json", "tokenizer.model"], b"x"))
    hub.has_tree = True
    if filled_by == "Lexel":
        resolve("acme/tiny")
    else:
        snapshot_download("acme/tiny", allow_patterns=list(WHOLE))
    hub.stop()
    assert contents(resolve("acme/tiny")) == WHOLE
    assert "lack" not in caplog.text


def test_a_vocabulary_that_is_cached_alone_is_completed_or_refused(hub):
    hub.serve_files(WHOLE)
    path = Path(hf_hub_download("acme/tiny", "tokenizer.json"))
    hub.refusal = (503, "")
    for revision in (None, NEW):
        with pytest.raises(
            StorageError, match=f"may lack tokenizer_config.json.*503.*{path.parent}"
        ):
            resolve("acme/tiny", revision)
    hub.refusal = None
    assert contents(resolve("acme/tiny", NEW)) == WHOLE


@pytest.mark.parametrize("name", WHOLE)
def test_offline_a_lack_that_matters_is_named(hub, name):
    hub.serve_files(WHOLE)
    (resolve("acme/tiny") / name).unlink()
    with pytest.raises(StorageError, match=f"cache lacks {name} of acme/tiny"):
        resolve("acme/tiny", local_files_only=True)


def test_offline_a_lack_that_transformers_allows_is_a_warning(hub, caplog):
    hub.serve_files(WHOLE | {"generation_config.json": b"{}"})
    (resolve("acme/tiny") / "generation_config.json").unlink()
    assert contents(resolve("acme/tiny", local_files_only=True)) == WHOLE
    assert "lacks generation_config.json of acme/tiny" in caplog.text


def test_offline_what_the_client_found_absent_is_not_missed(hub, caplog):
    hub.serve_files({"tokenizer.json": b"{}"})
    for name in WHOLE:
        with suppress(OSError):
            hf_hub_download("acme/tiny", name)
    assert contents(resolve("acme/tiny", local_files_only=True)) == {"tokenizer.json": b"{}"}
    assert "lack" not in caplog.text


def test_a_pinned_commit_that_is_cached_needs_no_request(hub):
    folders = [resolve("acme/tiny"), resolve("acme/tiny", OLD)]
    hub.requests.clear()
    assert [resolve("acme/tiny", commit) for commit in (NEW, OLD)] == folders
    assert hub.requests == []
    assert not scan_cache_dir(constants.HF_HUB_CACHE).warnings


def test_a_subfolder_has_its_own_vocabulary(hub):
    hub.serve_files(WHOLE | {"inner/vocab.txt": b"words", "inner/weights.bin": b""})
    assert contents(resolve("acme/tiny", subfolder="inner")) == {"vocab.txt": b"words"}


def parts(stem, count):
    return [f"{stem}-{number:05}-of-{count:05}.gguf" for number in range(1, count + 1)]


GGUF = {
    "": ["M-Q4_K_M.gguf"],
    ":q5_k_m": ["m.q5_k_m.gguf"],
    ":F16": ["M-f16.gguf"],
    ":BF16": parts("BF16/M-BF16", 2),
    ":Q8_0": parts("Q8_0/model", 3),
    ":UD-Q4_K_XL": ["M-UD-Q4_K_XL.gguf"],
    ":Q4_K_XL": ["M-Q4_K_XL.gguf"],
    ":Q2_K_XL": ["M-UD-Q2_K_XL.gguf"],
    ":Q4_0": ["M-Q4_0.gguf"],
    ":IQ2_XXS": ["M-IQ2_XXS-imatrix.gguf"],
    ":big-Q6_K": ["M-big-Q6_K.gguf"],
    ":old/M-Q6_K.gguf": ["old/M-Q6_K.gguf"],
}
UNWANTED = ["mmproj-F16.gguf", "M.mmproj-Q4_K_M.gguf", "imatrix.gguf", *parts("M-Q4_0", 2)]
UNWANTED += ["M-Q4_0_4_4.gguf", "config.json"]


@pytest.fixture
def gguf_hub(hub):
    names = [*UNWANTED, *(name for names in GGUF.values() for name in names)]
    hub.serve_files({name: name.encode() for name in names})
    return hub


@pytest.mark.parametrize("kind", GGUF)
def test_only_the_models_own_gguf_files_come(gguf_hub, kind):
    for _ in ("from the hub", "from its cache"):
        path = find_gguf(f"acme/tiny{kind}")
        assert path.read_text() == GGUF[kind][0]
        assert gguf_hub.downloads() == GGUF[kind]
        gguf_hub.refusal = (503, "")
    folder = path.parents[GGUF[kind][0].count("/")]
    assert find_gguf(f"{folder}{kind}") == path


def test_a_tokenizer_needs_only_the_first_part(gguf_hub):
    with pytest.raises(lexel.LexelError, match=r"model-00001-of-00003.gguf"):  # which is no GGUF
        lexel.load("acme/tiny:Q8_0")
    assert gguf_hub.downloads() == GGUF[":Q8_0"][:1]
    gguf_hub.refusal = (503, "")
    with pytest.raises(StorageError, match=r"lacks Q8_0/model-00002-of-00003.gguf, "):
        find_gguf("acme/tiny:Q8_0")


def test_a_type_that_is_absent_or_there_twice_lists_the_choices(gguf_hub):
    with pytest.raises(InputError, match=r"several .* is M-big-Q6_K.gguf or old/M-Q6_K.gguf$"):
        find_gguf("acme/tiny:Q6_K")
    with pytest.raises(InputError, match=r"no model of the type Q4_K; .* BF16 or .* UD-Q4_K_XL"):
        find_gguf("acme/tiny:Q4_K")
    with pytest.raises(
        NotFoundError, match=r"no tokenizer files; .* acme/tiny:TYPE.* Q8_0"
    ) as found:
        lexel.load("acme/tiny")
    assert "mmproj" not in str(found.value)
    assert gguf_hub.downloads() == []
    gguf_hub.commits[OLD] = {"mmproj-F16.gguf": b"", "only-Q8_0.gguf": b"only"}
    gguf_hub.refs["main"] = OLD
    assert find_gguf("acme/tiny").read_text() == "only"
