"""No key is accepted and then ignored."""

import dataclasses
import sys

import numpy as np
import pytest
import tensorflow as tf

import agents
from agents.algorithms import ALGORITHMS
from agents.config import AgentConfig, key, number
from agents.errors import UsageError
from tests.small import long, small, small_cfg


def is_using(frame):
    """Whether the code that asks for a key uses it, and does not only check, copy or record it."""
    while frame.f_code.co_name.endswith(("comp>", "expr>")):
        frame = frame.f_back
    recording = ("agents.config.stored", "agents.runs", "agents.compiler")
    checking = ("__post_init__", "memory_needs", "settings_at")
    module, function = frame.f_globals["__name__"], frame.f_code.co_name
    return (
        module.startswith("agents.")
        and not module.startswith(recording)
        and function not in checking
    )


@pytest.fixture
def read(monkeypatch):
    """The keys that are used: as attributes of a config, or as entries of a dict made from it."""
    names, settings_at = set(), AgentConfig.settings_at

    def noting(get):
        def noted(holder, name, *default):
            names.update([name] if is_using(sys._getframe(1)) else [])
            value = get(holder, name, *default)
            return Watched(value) if name == "__dict__" else value

        return noted

    class Watched(dict):
        __getitem__, get = noting(dict.__getitem__), noting(dict.get)

        def __or__(self, other):
            return Watched(dict(self) | other)

    monkeypatch.setattr(AgentConfig, "__getattribute__", noting(object.__getattribute__))
    monkeypatch.setattr(AgentConfig, "settings_at", lambda *x: Watched(settings_at(*x)))
    return names


def unread(kind, read, folder):
    """After a run with all that some keys need, and a start from its model."""
    keys = {"eval_interval": 32, "eval_episodes": 1, "log_dir": folder}
    keys |= {"memory": "gru", "memory_size": 2} if "memory" in kind.Config.rules() else {}
    with kind(small_cfg(kind.algorithm, **keys), quiet=True) as agent:
        agent.learn()
    kind.load(agent.run_dir).close()
    return set(kind.Config.rules()) - read


FOR_OTHER_TASKS = {"hindsight", "critic_only", "max_items", "choose_from"}
FOR_OTHER_TASKS |= {"players", "opponents", "self_play"}
FOR_CLONING = {"demonstration_steps", "demonstration_share", "imitation_factor"}


@pytest.mark.parametrize(
    "algorithm", [long(x) if x in ("td3", "cpo", "ppo") else x for x in ALGORITHMS]
)
def test_each_key_is_read_or_refused(eager, tmp_path, algorithm, read):
    kind = agents.agent_class(algorithm)
    assert unread(kind, read, tmp_path) <= FOR_CLONING
    assert not read & set(kind.Config.unused)
    for name in kind.Config.unused:
        with pytest.raises(UsageError, match=f"never reads {name}"):
            small(algorithm, **{name: getattr(kind.Config, name)})


@pytest.mark.parametrize("algorithm", list(map(long, ALGORITHMS)))
def test_so_is_each_key_of_cloning(tmp_path, algorithm, read):
    teacher = small(algorithm).save_model(tmp_path)
    read.clear()
    agent = small(algorithm, demonstrations=teacher, demonstration_steps=32, eval_episodes=1)
    agent.learn()
    assert FOR_CLONING & set(agent.config.rules()) <= read


def test_a_key_that_nothing_reads_is_found(eager, tmp_path, read):
    class Idle(agents.PPOAgent):
        @dataclasses.dataclass(frozen=True, kw_only=True)
        class Config(agents.PPOAgent.Config):
            plain: float = key(1.0, number(), "")
            scheduled: float = key(1.0, number(), "", scheduled=True)

    assert unread(Idle, read, tmp_path) - FOR_CLONING == {"plain", "scheduled"}


def other_value(config, name):
    """Some other plain value that the key takes, if there is one."""
    now, kind = getattr(config, name), config.rules()[name].kind
    others = [0.25, 2, True, False, "relu", "tanh", (3,)]
    return next((x for x in others if x != now and kind.accepts(x)), None)


def numbers(agent):
    with agent.rollouts.running():
        state = agent.run.capture(agent)
    del state["rollouts"], state["progress"]
    return [np.asarray(x).tobytes() for x in tf.nest.flatten(state)]


# What these set in a new agent is only where learning starts from. They are read as it goes on.
READ_AS_IT_GOES = {"seed", "noise_sigma", "noise_correlation", "cost_limit", "buffer_size"}
NOT_FOR_LEARNING = {
    "environment",
    "env_wrappers",
    "action_mask",
    "eval_environment",
    "device",
    "workers",
    "render",
    "log_dir",
    "model_load_path_prefix",
    "demonstrations",
}


@pytest.mark.parametrize("algorithm", ["ppo_lagrangian", long("td3"), "sac"])
def test_a_key_that_shapes_a_new_agent_is_applied_or_refused_on_a_resume(
    eager, tmp_path, algorithm
):
    agent = small(algorithm, tmp_path)
    new = numbers(agent)
    agent.learn()
    resumed, verdicts = numbers(type(agent).resume(tmp_path)), {}
    names = {x.name for x in dataclasses.fields(agent.config)} - READ_AS_IT_GOES - NOT_FOR_LEARNING
    for name in names - (set(AgentConfig.rules()) if algorithm != "ppo_lagrangian" else set()):
        value = None if name in FOR_OTHER_TASKS else other_value(agent.config, name)
        if value is not None and numbers(small(algorithm, **{name: value})) != new:
            try:
                is_applied = numbers(type(agent).resume(tmp_path, {name: value})) != resumed
                verdicts[name] = "applied" if is_applied else "ignored"
            except UsageError:
                verdicts[name] = "refused"
    assert len(verdicts) > 1 and "ignored" not in verdicts.values(), verdicts


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("log_std_init", -2.0, lambda agent: agent.log_std_stateless.numpy()[0]),
        ("multiplier_init", 3.0, lambda agent: agent.multiplier.numpy()),
        ("clip_observations", 2.0, lambda agent: agent.normalizer.clip_obs),
        ("num_stab_envnorm", 0.5, lambda agent: agent.normalizer.epsilon),
    ],
)
def test_beside_a_loaded_model_a_given_key_wins_and_a_default_does_not(tmp_path, name, value, read):
    folder = small("ppo_lagrangian", **{name: 0.25}).save_model(tmp_path)
    assert read(small("ppo_lagrangian", model_load_path_prefix=folder)) == 0.25
    assert read(small("ppo_lagrangian", model_load_path_prefix=folder, **{name: value})) == value
    if name.endswith("_init"):  # which a preset may give
        assert read(small("ppo_lagrangian", model_load_path_prefix=folder, **{name: None})) == 0.25
