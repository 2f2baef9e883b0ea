"""A mock of the hub on loopback, which the hub's own client talks to."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from huggingface_hub import constants, hf_api

OLD, NEW = "1" * 40, "2" * 40
COMMITS = {
    OLD: {"tokenizer.json": b"old", "model.safetensors": b"weights"},
    NEW: {"tokenizer.json": b"new", "chat_template.jinja": b"chat", "model.safetensors": b"more"},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers["Authorization"]))
        if hub.silent:
            hub.finished.wait(30)
        elif busy := next((part for part in hub.busy if part in self.path), None):
            self.reply(429, b"{}", hub.busy.pop(busy))
        elif hub.refusal:
            self.reply(hub.refusal[0], b"{}", {"X-Error-Code": hub.refusal[1]})
        else:
            self.serve(hub, unquote(self.path.partition("?")[0]).strip("/").split("/"))

    do_HEAD = do_GET

    def serve(self, hub, parts):
        match parts:
            case ["api", "models", "acme", "tiny"]:
                self.serve(hub, [*parts, "revision", "main"])
            case ["api", "models", "acme", "tiny", "revision", name] if commit := hub.commit(name):
                siblings = [{"rfilename": file} for file in hub.commits[commit] if hub.has_siblings]
                self.reply(200, {"id": "acme/tiny", "sha": commit, "siblings": siblings})
            case ["api", "models", "acme", "tiny", "revision", _]:
                self.reply(404, b"{}", {"X-Error-Code": "RevisionNotFound"})
            case ["api", "models", "acme", "tiny", "tree", name] if hub.has_tree:
                files = hub.commits[hub.commit(name)].items()
                rows = [{"path": n, "size": len(data), "oid": oid(data)} for n, data in files]
                self.reply(200, [{"type": "file", **row} for row in rows])
            case ["acme", "tiny", "resolve", name, *path]:
                headers = {"X-Repo-Commit": hub.commit(name)}
                if (data := hub.commits[hub.commit(name)].get("/".join(path))) is None:
                    self.reply(404, b"{}", headers | {"X-Error-Code": "EntryNotFound"})
                else:
                    self.reply(200, data, headers | {"ETag": f'"{oid(data)}"'})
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


class Hub(ThreadingHTTPServer):
    """It has one model, acme/tiny. Like some mirrors, it serves no tree listing unless told to."""

    request_queue_size = 32
    refusal = None  # a status and an error code, for every request
    silent = has_tree = False
    has_siblings = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.refs, self.commits, self.requests = {"main": NEW, "v1": OLD}, dict(COMMITS), []
        self.busy = {}  # for a part of an address, the headers of one 429
        self.finished = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def commit(self, revision):
        return revision if revision in self.commits else self.refs.get(revision)

    def serve_files(self, files):
        self.commits[NEW] = files

    def downloads(self):
        paths = (unquote(path).split("/", 5) for path, _ in self.requests)
        return sorted({parts[5] for parts in paths if parts[3:4] == ["resolve"]})

    def stop(self):
        self.finished.set()
        self.shutdown()
        self.server_close()


@contextmanager
def mock_hub(tmp_path, monkeypatch):
    server = Hub()
    url = server.url
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(hf_api.api, "endpoint", url)
    monkeypatch.setenv("HF_TOKEN", "for-the-mock")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield server
    server.stop()
