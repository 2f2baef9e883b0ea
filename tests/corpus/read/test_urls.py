"""URLs with a host, a port and a login, on a mock that parses them as FTP and HDFS do."""

import gzip
import pickle
import traceback

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from fsspec.utils import infer_storage_options

from lexel import LexelError
from lexel.cli import _fail, _run
from lexel.corpus.read.inputs import find_sources
from lexel.corpus.read.scanning import scan
from lexel.corpus.read.urls import without_password
from tests.corpus.samples import files_at, jsonl, prose, read, stop_halfway

PASSWORD = "s3:cr@t"
URL, SHOWN = f"server://ann:{PASSWORD}@other:2121", "server://ann@other:2121"
TEXTS = prose(60)


class Server(MemoryFileSystem):
    protocol, cachable = "server", False

    def __init__(self, use_listings_cache=True, **login):
        if login != {"host": "other", "port": 2121, "username": "ann", "password": PASSWORD}:
            raise ConnectionError(f"no answer from server://ann:{login.get('password')}@nowhere/")
        super().__init__()

    @classmethod
    def _strip_protocol(cls, path):
        return infer_storage_options(path)["path"].rstrip("/")

    @staticmethod
    def _get_kwargs_from_urls(url):
        options = infer_storage_options(url)
        return {name: options[name] for name in options.keys() - {"path", "protocol"}}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    monkeypatch.setattr(Server, "store", {})
    monkeypatch.setattr(Server, "pseudo_dirs", [""])
    fsspec.register_implementation("server", Server, clobber=True)
    system, _ = fsspec.url_to_fs(URL)
    system.pipe({"/other/a.jsonl": jsonl(TEXTS), "/other/in/b.jsonl": jsonl(["b"]) + b"bad\n"})


def test_files_folders_and_globs_keep_their_server():
    assert read(f"{URL}/other/a.jsonl") == read(f"{URL}/other/*.jsonl") == (TEXTS, [])
    for path in ("", "/other/", "/**/*.jsonl"):
        sources = pickle.loads(pickle.dumps(find_sources(URL + path)))  # as they go to Ray
        assert [one.name for one in sources] == [
            f"{SHOWN}/other/{name}.jsonl" for name in ("a", "in/b")
        ]
        assert sum(unit.result for unit in scan(len, sources, skip_bad=True)) == len(TEXTS) + 1


def test_a_chained_url_keeps_its_server():
    fsspec.url_to_fs(URL)[0].pipe("/a.jsonl.gz", gzip.compress(jsonl(TEXTS)))
    assert read(f"simplecache::{URL}/a.jsonl.gz") == (TEXTS, [])
    assert without_password(f"zip://*::{URL}/a.zip") == f"zip://*::{SHOWN}/a.zip"


def test_shards_go_to_their_server_and_hold_no_password(small_folder, small_units, capsys):
    out = f"{URL}/other/out"
    stop_halfway(URL, out, small_folder, holdout=0.5, skip_bad=True)
    stored = files_at(out)
    options = ["-t", str(small_folder), "--holdout", "0.5", "--skip-bad"]
    for _ in range(2):  # the output lies among the inputs
        assert _run(["shard", URL, "-o", out, *options]) == 0
    said = capsys.readouterr().err
    assert f"{SHOWN}/other/out/holdout: " in said and PASSWORD not in said
    assert f"{SHOWN}/other/a.jsonl".encode() in files_at(out)["holdout/manifest.json"]
    assert PASSWORD.encode() not in b"".join([*stored.values(), *files_at(out).values()])


@pytest.mark.parametrize(
    ("url", "message"),
    [
        (f"{URL}/other/in", f"{SHOWN}/other/in/b.jsonl line 2"),
        (f"{URL}/none.jsonl", "no such file"),
        (f"{URL}/*.gz", "no such file"),
        (f"server://ann:{PASSWORD}@wrong/a.jsonl", "no answer"),
        ("server://ann:s3/cr@other/a.jsonl", "cannot hold a password with /"),
    ],
)
def test_no_error_shows_a_password(url, message):
    with pytest.raises(LexelError, match=message) as caught:
        read(url)
    assert "ann:s3" not in "".join(traceback.format_exception(caught.value))


def test_only_a_password_is_left_out(capsys):
    for url in ("http://host:80/a@b", "hf://datasets/a/b@v1/c", "github://org:repo@main/a"):
        assert without_password(url) == url
    _fail("cannot read ftp:/ann:secret@host/a")
    assert capsys.readouterr().err == "error: cannot read ftp:/ann@host/a\n"
