"""On a real Ray, with two nodes on this machine and everything on loopback."""

import ipaddress
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import psutil
import pytest

from agents.cli.train import main as train
from agents.errors import RunError, UsageError
from agents.jobs.cluster import on_ray, private_ray
from agents.runs.checkpoints import read_latest
from agents.runs.run_folder import read_config
from tests.small import assert_same, rows_without_times, small, small_cfg
from utils.sweep import main as sweep

# The user's own module. If the file `kill` is at home, the first of them to take 40 steps dies.
MODULE = """
import os, pathlib, signal, sys, time
from tests.probes import Drift, Unseeded

HOME = pathlib.Path({home!r})

class Mortal(Drift):
    steps = 0

    def step(self, action):
        self.steps += 1
        if self.steps == 40 and (HOME / "kill").exists():
            self.die()
        *result, info = super().step(action)
        at_home = pathlib.Path(__file__).is_relative_to(HOME)
        place = {{"pid": os.getpid(), "parent": os.getppid(), "at_home": at_home}}
        return *result, {{**info, **place, "tensorflow": "tensorflow" in sys.modules}}

    def die(self):
        (HOME / "kill").unlink()
        os.kill(os.getpid(), signal.SIGKILL)

class Unrepeatable(Mortal, Unseeded):
    pass

class TakesItsTask(Mortal):
    def die(self):
        for _ in range(600):
            if (HOME / "sweep/trial-0/seed-0/checkpoint/16.npz").exists():
                break
            time.sleep(0.1)
        os.kill(os.getppid(), signal.SIGKILL)
        super().die()
"""


@pytest.fixture(scope="module", autouse=True)
def own_ray():
    """Apart from any other Ray here, in a folder whose name is short enough for sockets."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        yield


def test_the_private_names_that_we_patch_are_there_and_uv_is_kept_out():
    with private_ray() as ray:
        constants = ray._private.ray_constants
        assert constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV is constants.ENABLE_RAY_CLUSTER is False
        assert constants.NUM_REDIS_GET_RETRIES > 1
        assert callable(ray._private.services.canonicalize_bootstrap_address)


@pytest.mark.parametrize(
    ("device", "cards", "reserved"), [("auto", 2, 1), ("auto", 0, 0), ("cpu", 2, 0), ("gpu", 2, 1)]
)
def test_a_run_reserves_a_gpu_if_it_will_use_one(monkeypatch, device, cards, reserved):
    from agents.jobs import ray_jobs

    nodes = [{"Alive": True, "Resources": {"CPU": 8, "GPU": cards}}]
    task = SimpleNamespace(options=lambda **options: asked.update(options))
    asked = {}
    monkeypatch.setattr(
        ray_jobs, "ray", SimpleNamespace(nodes=lambda: nodes, remote=lambda _: task)
    )
    assert ray_jobs.RayJobs(None, 1, device, {}).slots == (cards if reserved else 8)
    assert asked["num_gpus"] == reserved
    with pytest.raises(UsageError, match="Use --device gpu"):
        ray_jobs.RayJobs(None, 1, "gpu:1", {})


@pytest.fixture
def home(in_tmp):
    (in_tmp / "mortal.py").write_text(MODULE.format(home=str(in_tmp)))
    yield in_tmp
    sys.modules.pop("mortal", None)


def assert_on_loopback_alone():
    processes = psutil.Process().children(recursive=True)
    listening = []
    for process in filter(lambda process: process.status() != psutil.STATUS_ZOMBIE, processes):
        assert "dashboard.py" not in " ".join(process.cmdline())
        listening += [each.laddr.ip for each in process.net_connections()]
    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)


class TestTwoNodes:
    @pytest.fixture(scope="class")
    def cluster(self):
        with private_ray():
            from ray.cluster_utils import Cluster

            cluster = Cluster(shutdown_at_exit=False)
            try:
                for _ in range(2):
                    cluster.add_node(resources={"TPU": 0})
                yield cluster
            finally:
                cluster.shutdown()

    @pytest.mark.long
    def test_a_killed_trial_goes_on_from_its_checkpoint(self, cluster, home, caplog, monkeypatch):
        monkeypatch.setitem(sys.modules, "utils", sys.modules["utils"])
        keys = {"environment": "mortal:TakesItsTask", "checkpoint_interval": 16, "total_steps": 48}
        (home / "mine.py").write_text(f"cfg = {small_cfg(**keys)}")
        (home / "space.py").write_text('def space(trial): return {"ppo_clip": lambda step: 0.1}')
        small(run_dir=home / "alone", ppo_clip=0.1, **keys).learn()
        (home / "kill").touch()
        arguments = ["ppo", "--cfg", "mine.py", "--space", "space.py", "--run-dir", "sweep"]
        arguments += ["--trials", "1", "--seeds", "0", "--fresh-seeds", "1"]
        assert sweep([*arguments, "--ray", cluster.address]) == 0
        assert "was killed, and goes on from step 16" in caplog.text
        run = home / "sweep" / "trial-0" / "seed-0"
        where = dict.fromkeys(f"info/{x}" for x in ("pid", "parent", "at_home"))
        there, here = ([x | where for x in rows_without_times(of)] for of in (run, home / "alone"))
        assert there == here
        assert_same(read_latest(run)["actor"], read_latest(home / "alone")["actor"])
        assert (run / "models" / "last" / "policy.h5").exists()
        assert read_config(run)["source"]["name"] == str(home / "mine.py")

    @pytest.mark.long
    def test_a_seed_gets_the_trackers_variables(self, cluster, home, monkeypatch):
        monkeypatch.setenv("WANDB_MODE", "offline")
        # It ends before any tracker starts, so that a lost variable cannot send wandb online.
        (home / "telling.py").write_text(
            "import os\nfrom tests.probes import Drift\n"
            "def make():\n"
            "    if not os.path.exists('.at-home'):\n"
            "        print('mode', os.environ.get('WANDB_MODE'))\n"
            "        raise KeyError\n"
            "    return Drift()\n"
        )
        (home / ".at-home").touch()
        arguments = ["--env", "telling:make", "--set", "trackers=wandb", "--seeds", "0"]
        assert train("ppo", [*arguments, "--run-dir", "group", "--ray", cluster.address]) != 0
        assert "mode offline" in (home / "group/seed-0/output.log").read_text()

    def test_rollouts_equal_those_of_local_workers_and_outlast_a_worker_and_a_node(
        self, cluster, home, caplog
    ):
        keys = {"environment": "mortal:Mortal", "workers": 2, "rollout": 60}
        local, remote = small(**keys), small(**keys)
        with local.rollouts.running():
            expected = [collect(local, step) for step in range(3)]
        with on_ray(cluster.address), remote.rollouts.running():
            assert_same(collect(remote, 0), expected[0])
            infos = remote.rollouts.final_infos
            assert not any(info["at_home"] or info["tensorflow"] for info in infos)
            assert len({info["parent"] for info in infos}) == 2  # one on each node
            assert_on_loopback_alone()

            os.kill(worker_on(cluster.head_node, infos), signal.SIGKILL)
            assert_same(collect(remote, 1), expected[1])
            assert caplog.text.count("A worker on Ray died") == 1

            cluster.remove_node(next(iter(cluster.worker_nodes)))
            assert_same(collect(remote, 2), expected[2])
            assert caplog.text.count("A worker on Ray died") > 1
        assert_same(remote.rollouts.state(), local.rollouts.state())


def collect(agent, iteration):
    settings = agent.config.settings_at(0)
    return agent.rollouts.collect(60 * iteration, agent.exploration(settings), settings)


def worker_on(node, infos):
    raylet = node.all_processes["raylet"][0].process.pid
    return int(next(info["pid"] for info in infos if info["parent"] == raylet))


def test_a_local_instance_stays_on_loopback_and_never_hides_a_lost_episode(home):
    agent = small(environment="mortal:Unrepeatable", workers=1, rollout=30)
    with on_ray(), agent.rollouts.running():
        collect(agent, 0)
        assert agent.rollouts.description.startswith("Rollouts run in 1 worker on Ray")
        assert_on_loopback_alone()
        (home / "kill").touch()
        with pytest.raises(RunError, match="could not repeat the episodes in progress"):
            collect(agent, 1)


@pytest.mark.parametrize("form", ["127.0.0.1:{}", "ray://127.0.0.1:{}", "{}"])
@pytest.mark.parametrize("what", [["--workers", "1"], ["--seeds", "0-1"]])
def test_an_unreachable_cluster_is_refused_and_nothing_is_written(in_tmp, capsys, form, what):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = form.format(closed.getsockname()[1])
        assert train("ppo", ["--cfg", "cartpole", *what, "--ray", address]) == 2
    assert f"No Ray cluster answers at {address!r}" in capsys.readouterr().err
    assert not list(in_tmp.iterdir())


def test_ray_is_imported_only_when_asked_for_and_its_absence_is_explained(monkeypatch, capsys):
    script = "import sys, agents.cli.train, utils.search; sys.exit('ray' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    monkeypatch.setitem(sys.modules, "ray", None)
    assert train("ppo", ["--cfg", "cartpole", "--workers", "1", "--ray"]) == 2
    assert 'pip install ".[ray]"' in capsys.readouterr().err
