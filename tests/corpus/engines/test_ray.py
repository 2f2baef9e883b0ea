"""Real Ray clusters, on loopback."""

import gzip
import os
import signal
import socket
import time
from contextlib import ExitStack
from threading import Event, Thread

import pytest
import ray
from ray.cluster_utils import Cluster

from lexel import LexelError
from lexel.corpus import shard
from lexel.corpus.engines import open_engine
from lexel.corpus.engines.ray_isolation import on_loopback
from lexel.corpus.shards.encoder import Encoder
from lexel.corpus.shards.shard_writer import Writer
from tests.corpus.samples import files_of, jsonl, mixed_corpus, prose, saved, stop_halfway

pytestmark = pytest.mark.usefixtures("small_units")


def test_with_no_address_a_private_cluster_does_the_work(
    tmp_path, corpus, small, monkeypatch, caplog
):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with open_engine("ray", threads=1) as engine:
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
        assert not {"dashboard", "monitor"} & {*ray._private.worker._global_node.all_processes}
        check_the_ids_come_back_only_without_a_shared_folder(tmp_path, small, monkeypatch, caplog)

        with pytest.raises(LexelError, match="not every node sees memory://out"):
            shard(corpus, "memory://out", small, engine="ray")
        with pytest.raises(LexelError, match=r"^[^\n]*a\.parquet: not sound Parquet[^\n]*$"):
            shard(saved(tmp_path / "a.parquet", b"?"), tmp_path / "bad", small, engine="ray")
        with pytest.raises(LexelError, match=r"^a Ray task failed: ValueError: invalid literal"):
            list(engine.map(int, ["x"]))

        def die_once(flag):
            if not flag.exists():
                flag.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return "retried"

        assert list(engine.map(die_once, [tmp_path / "flag"])) == ["retried"]
    assert not ray.is_initialized()


def check_the_ids_come_back_only_without_a_shared_folder(tmp_path, small, monkeypatch, caplog):
    inputs, add, has_ids = mixed_corpus(tmp_path / "in"), Writer.add, set()
    options = {"shard_tokens": 3000, "dedup": True, "skip_bad": True}
    shard(inputs, tmp_path / "local", small, **options)
    monkeypatch.setattr(Writer, "add", lambda w, u: has_ids.add(bool(u.result.series)) or add(w, u))

    stop_halfway(inputs, tmp_path / "shared", small, engine="ray", **options)
    shard(inputs, tmp_path / "shared", small, engine="ray", **options)
    assert (has_ids, files_of(tmp_path / "shared")) == ({False}, files_of(tmp_path / "local"))

    monkeypatch.chdir(tmp_path)  # the workers stay where they began, so they have no such folder
    shard(inputs, "/proc/self/cwd/own", small, engine="ray", **options)
    assert (True in has_ids, files_of(tmp_path / "own")) == (True, files_of(tmp_path / "local"))
    assert "all ids come to this machine" in caplog.text


@pytest.fixture
def starts(monkeypatch):
    """Stands in for `ray.init`, so no Ray starts. Lists whether each would have been isolated."""
    real_server, isolated = ray._private.node.Node.start_api_server, []

    def init(*arguments, **options):
        has_server = ray._private.node.Node.start_api_server is real_server
        isolated.append(not has_server and not ray._private.ray_constants.ENABLE_RAY_CLUSTER)

    monkeypatch.setattr(ray, "init", init)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return isolated


def ray_settings():
    constants = ray._private.ray_constants
    return dict(os.environ), constants.ENABLE_RAY_CLUSTER, dict(vars(ray._private.node.Node))


@pytest.mark.parametrize("address", [None, "local"])
def test_a_new_cluster_is_isolated_and_rays_settings_are_put_back(starts, monkeypatch, address):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "false")
    before = ray_settings()
    with open_engine("ray", address=address):
        assert starts == [True]
        assert ray_settings() == before


@pytest.mark.parametrize(
    "name",
    ["ray_constants.ENABLE_RAY_CLUSTER", "node.Node.start_api_server", "node.Node.start_monitor"],
)
def test_a_ray_that_cannot_be_isolated_is_not_started(starts, monkeypatch, name):
    monkeypatch.delattr(f"ray._private.{name}")
    with pytest.raises(LexelError, match=f"has no ray._private.{name}"), open_engine("ray"):
        pass
    assert starts == []


def test_an_address_that_does_not_answer():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with (
            pytest.raises(LexelError, match=f"cannot join the Ray cluster at {address}"),
            open_engine("ray", address=address),
        ):
            pass


@pytest.mark.parametrize("files", [pytest.param(1, marks=pytest.mark.heavy), 2])
def test_two_nodes_finish_though_one_is_killed_midway(tmp_path, small, monkeypatch, files):
    """One file is read by a task that calls on others; of two, each node reads its own."""
    data = gzip.compress(jsonl(prose(300)))
    paths = [saved(tmp_path / f"{number}.jsonl.gz", data) for number in range(files)]
    shard(paths, tmp_path / "local", small, shard_tokens=9000)
    visits, is_stuck = saved(tmp_path / "visits", b""), tmp_path / "stuck"

    class Watched(Encoder):
        def __call__(self, documents):
            """The second node hangs in its third unit. The first leaves it work until then."""
            if ray.get_runtime_context().get_node_id() == doomed:
                visits.write_bytes(visits.read_bytes() + b".")
                if visits.read_bytes() == b"...":
                    is_stuck.touch()
                    time.sleep(600)
            while not visits.read_bytes():
                time.sleep(0.01)
            return super().__call__(documents)

    def kill():
        while not is_stuck.exists() and not is_over.wait(0.01):
            pass
        cluster.remove_node(second, allow_graceful=False)

    monkeypatch.setattr("lexel.corpus.shards.sharding.Encoder", Watched)
    # The default is to wait half a minute before calling a node dead.
    impatient = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    size, is_over = {"num_cpus": 1, "object_store_memory": 100 << 20}, Event()
    with on_loopback(), ExitStack() as stack:
        stack.callback((cluster := Cluster()).shutdown)
        cluster.add_node(**size, include_dashboard=False, _system_config=impatient)
        second = cluster.add_node(**size)
        doomed = second.node_id
        (killer := Thread(target=kill)).start()
        stack.callback(killer.join)
        stack.callback(is_over.set)
        options = {"engine": "ray", "address": cluster.address, "shard_tokens": 9000}
        shard(paths, tmp_path / "ray", small, **options)
    assert is_stuck.exists()
    assert files_of(tmp_path / "ray") == files_of(tmp_path / "local")
