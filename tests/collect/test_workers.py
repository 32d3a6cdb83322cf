import os
import threading
import time

import gymnasium
import psutil
import pytest

from agents.errors import RunError, UsageError
from tests.probes import Drift, Faulty, Tattling
from tests.small import assert_same, rollout, small


@pytest.fixture(autouse=True)
def no_process_is_left():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


def test_workers_give_what_one_process_does_and_have_no_tensorflow():
    kind = Tattling  # a closure, which plain pickle could not send
    keys = {"environment": lambda: kind(), "num_envs": 3, "rollout": 60}
    alone, spread = small(**keys), small(**keys, workers=2)
    for _ in range(2):  # the second goes on from the first one's state
        assert_same(rollout(spread)[0], rollout(alone)[0])
    infos = spread.rollouts.final_infos
    assert len({info["pid"] for info in infos} - {os.getpid()}) == 2
    assert not any(info["tensorflow"] for info in infos)


def test_an_id_registered_in_this_process_reaches_a_worker(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Registered-v0", lambda: Drift())
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert_same(rollout(small(environment=spec.id, workers=1))[0], rollout(small())[0])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda *_: os._exit(7), r"Worker \d, with environment \d, died \(exit status 7\)"),
        (lambda *_: 1 / 0, r"Environment \d failed at step [56].*: ZeroDivisionError"),
    ],
)
def test_a_failure_in_a_worker_stops_the_run(fault, message):
    with pytest.raises(RunError, match=message):
        small(environment=lambda: Faulty(fault, at=3), workers=2).learn()


def test_an_environment_that_cannot_be_sent_is_refused_at_the_start():
    lock = threading.Lock()
    with pytest.raises(UsageError, match="cannot be sent to a worker"):
        small(environment=lambda: lock and Drift(), workers=1)


def test_environments_that_are_slow_to_close_are_closed(eager, tmp_path):
    learner = os.getpid()

    class Simulator(Drift):
        def close(self):
            if os.getpid() != learner:
                time.sleep(1)
                (tmp_path / f"{os.getpid()}-{id(self)}").touch()

    with small(environment=Simulator, num_envs=4, workers=1) as agent:
        agent.learn()
    assert len(list(tmp_path.iterdir())) == 4


def test_a_thread_that_an_environment_leaves_does_not_hold_the_worker(eager, caplog):
    learner = os.getpid()

    def environment():
        if os.getpid() != learner:
            threading.Thread(target=time.sleep, args=[600]).start()
        return Drift()

    with small(environment=environment, workers=1) as agent:
        agent.learn()
    assert "was killed" not in caplog.text
