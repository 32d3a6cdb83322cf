"""No key is accepted and then ignored."""

import ast
import dataclasses
import inspect
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import agents
from agents.algorithms import ALGORITHMS
from agents.config import AgentConfig
from agents.errors import UsageError
from tests.small import long, small

PACKAGE = Path(agents.__file__).parent


def names_read(files):
    """Attributes and strings, outside the declarations of keys."""
    found, nodes = set(), [ast.parse(file.read_text("utf-8")) for file in files]
    while nodes:
        node = nodes.pop()
        found.add(node.attr if isinstance(node, ast.Attribute) else getattr(node, "value", None))
        is_config = isinstance(node, ast.ClassDef) and node.name.endswith("Config")
        nodes += [x for x in ast.iter_child_nodes(node) if not is_config or hasattr(x, "body")]
    return found


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_key_is_read_or_is_said_to_have_no_effect(algorithm, caplog):
    kind = agents.agent_class(algorithm)
    files = [Path(inspect.getfile(x)) for x in kind.__mro__ if issubclass(x, agents.Agent)]
    files += [
        x for room in ("experience", "models", "training") for x in (PACKAGE / room).glob("*.py")
    ]
    files += [PACKAGE / "imitation/cloning.py"]
    read = names_read([x for x in files if x.name != "keras_callbacks.py"]) | {"join_frames"}
    if algorithm == "dqn":  # its family only writes to the first, and clips in `step_actor`
        assert "step_actor" not in read
        read -= {"adam_actor_alpha", "clip_policy_gradient_norm"}
    assert set(kind.Config.rules()) - read == set()
    for name in kind.Config.unused:
        with pytest.raises(UsageError, match=f"never reads {name}"):
            kind.Config.from_dict({"environment": "CartPole-v1", name: 0.123})


def other_value(config, name):
    """Some other plain value that the key takes, if there is one."""
    now, kind = getattr(config, name), config.rules()[name].kind
    others = [0.25, 2, True, False, "relu", "tanh", (3,)]
    return next((x for x in others if x != now and kind.accepts(x)), None)


def numbers(agent):
    with agent.rollouts.running():
        state = agent.capture_state()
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
        value = None if name == "hindsight" else other_value(agent.config, name)  # it needs goals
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
