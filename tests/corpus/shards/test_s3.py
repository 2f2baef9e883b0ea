"""The command, with a real S3 server on loopback as its output. `make test-s3` runs these."""

import gzip
import os
import shutil
import signal
import socket
import subprocess
import time

import fsspec
import platformdirs
import pytest

from tests.corpus.samples import files_at, files_of, jsonl, lexel_command, prose, run_lexel, saved

pytestmark = pytest.mark.heavy
USER, PASSWORD = "nobody", "not-a-secret"


def minio():
    """MinIO's server, from the PATH or else from conda-forge."""
    prefix = platformdirs.user_cache_path("lexel-tests") / "minio"
    if not (found := shutil.which("minio") or shutil.which("minio", path=prefix / "bin")):
        assert shutil.which("micromamba"), "these tests need minio, or micromamba to install it"
        install = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "minio-server"]
        subprocess.run(install, check=True)
    return found or prefix / "bin/minio"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """The server's file system. This process and its children reach no other, and no real key."""
    folder = tmp_path_factory.mktemp("minio")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    endpoint = "{}:{}".format(*address)
    settings = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "HOME": str(folder)}
    settings |= dict.fromkeys(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"], "off")
    command = [minio(), "server", "--quiet", "--address", endpoint, folder / "data"]
    with subprocess.Popen(command, env=settings) as server, pytest.MonkeyPatch.context() as patch:
        try:
            for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_ADDRESS"))]:
                patch.delenv(name)
            for name, value in {
                "AWS_ENDPOINT_URL": f"http://{endpoint}",
                "AWS_ACCESS_KEY_ID": USER,
                "AWS_SECRET_ACCESS_KEY": PASSWORD,
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "no_proxy": "127.0.0.1",
            }.items():
                patch.setenv(name, value)
            while not is_listening(address):
                assert server.poll() is None
                time.sleep(0.05)
            system = fsspec.filesystem("s3", use_listings_cache=False)
            system.mkdir("bucket")
            yield system
        finally:
            server.kill()


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


@pytest.fixture(scope="module")
def command(store, tmp_path_factory, small_folder):
    """All but the output, for 45 MB in the store. Each shard takes several blocks to upload."""
    folder = tmp_path_factory.mktemp("in")
    for seed in range(3):
        data = jsonl([*prose(3000, 2000, seed), "again"]) + b"bad\n"
        store.pipe(f"bucket/in/{seed}.jsonl.gz", gzip.compress(data, 1))
    options = ("--shard-tokens", 15_000_000, "--dedup", "--skip-bad", "--threads", 2, "--out")
    return ("shard", "s3://bucket/in", saved(folder / "a.txt", b"a"), "-t", small_folder, *options)


@pytest.fixture(scope="module")
def expected(command, tmp_path_factory):
    run_lexel(*command, out := tmp_path_factory.mktemp("local"), check=True)
    return files_of(out)


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_the_bytes_are_those_of_a_local_run(command, expected, engine):
    done = run_lexel(*command, url := f"s3://bucket/{engine}", "--engine", engine)
    assert done.stderr.count("skipped s3://bucket/in/") == 3, done.stderr
    assert files_at(url) == expected
    assert "nothing was left to do" in run_lexel(*command, url).stderr


@pytest.mark.parametrize("awaited", [".unfinished/state.json", "shard-00000.bin"])
def test_a_killed_run_resumes_on_ray(command, expected, store, awaited):
    url = f"s3://bucket/killed-{len(awaited)}"
    with subprocess.Popen(lexel_command(*command, url, "--threads", 1)) as process:
        while not store.exists(f"{url}/{awaited}"):
            assert process.poll() is None
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "resuming at" in run_lexel(*command, url, "--engine", "ray").stderr
    assert files_at(url) == expected


@pytest.mark.parametrize(
    ("url", "changes", "message"),
    [
        ("s3://absent/out", {}, "cannot write s3://absent/out: no such file or folder"),
        ("s3://bucket/out", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "cannot read s3://bucket/out: "),
    ],
)
def test_a_refusal_is_one_line(store, corpus, small_folder, url, changes, message):
    done = run_lexel("shard", corpus, "-t", small_folder, "--out", url, env=os.environ | changes)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
    assert not store.exists(url)
