"""Finding files on disk, and on a mock of the hub that the hub's own client talks to."""

import hashlib
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_api

from lexel.errors import InputError, NotFoundError, StorageError
from lexel.formats import hub as hub_module
from lexel.formats.resolver import resolve

OLD, NEW = "1" * 40, "2" * 40
COMMITS = {
    OLD: {"tokenizer.json": b"old", "model.safetensors": b"weights"},
    NEW: {"tokenizer.json": b"new", "chat_template.jinja": b"chat", "model.safetensors": b"more"},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        hub.requests.append((self.path, self.headers["Authorization"]))
        if hub.silent:
            hub.finished.wait(30)
        elif hub.refusal:
            self.reply(hub.refusal[0], b"{}", {"X-Error-Code": hub.refusal[1]})
        else:
            self.serve(hub, self.path.partition("?")[0].strip("/").split("/"))

    do_HEAD = do_GET

    def serve(self, hub, parts):
        match parts:
            case ["api", "models", "acme", "tiny"]:
                self.serve(hub, [*parts, "revision", "main"])
            case ["api", "models", "acme", "tiny", "revision", name] if name in hub.refs:
                siblings = [{"rfilename": file} for file in hub.commits[hub.refs[name]]]
                self.reply(200, {"id": "acme/tiny", "sha": hub.refs[name], "siblings": siblings})
            case ["api", "models", "acme", "tiny", "revision", _]:
                self.reply(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
            case ["acme", "tiny", "resolve", commit, name]:
                data = hub.commits[commit][name]
                self.reply(200, data, {"ETag": f'"{oid(data)}"', "X-Repo-Commit": commit})
            case _:
                self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})

    def reply(self, status, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        advice = {"X-HF-Warning": f"{id(self.server)}; Please log in."}
        for name, value in {"Content-Length": len(body), **advice, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def oid(data):
    return hashlib.sha1(data).hexdigest()


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def stop():
        server.hub.finished.set()
        server.shutdown()
        server.server_close()

    server.hub = SimpleNamespace(refs={"main": NEW, "v1": OLD}, commits=dict(COMMITS), requests=[])
    vars(server.hub).update(refusal=None, silent=False, finished=threading.Event(), stop=stop)
    url = f"http://127.0.0.1:{server.server_port}"
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hf_api.api, "endpoint", url)
    monkeypatch.setenv("HF_TOKEN", "for-the-mock")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield server.hub
    stop()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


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
        ("x" * 5000, None, StorageError),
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
        assert contents(resolve("acme/tiny", revision="v1")) == others
        hub.refusal = (503, "")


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
def test_each_refusal_is_one_line(hub, refusal, error, words):
    hub.refusal = refusal
    with pytest.raises(error, match=f"^acme/tiny .*{words}.*$"):
        resolve("acme/tiny")


def test_an_unknown_revision_is_named():
    resolve("acme/tiny")
    with pytest.raises(NotFoundError, match='no branch, tag or commit "v9"'):
        resolve("acme/tiny", revision="v9")


def test_a_model_without_a_tokenizer_is_refused(hub):
    hub.commits[NEW] = {"model.safetensors": b"weights"}
    with pytest.raises(NotFoundError, match="has no tokenizer files"):
        resolve("acme/tiny")
