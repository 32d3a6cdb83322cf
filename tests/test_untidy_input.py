"""Environments, sizes and Keras settings as people really have them."""

import os
import subprocess
import sys

import gymnasium
import keras
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit, TransformObservation

from agents import export_policy, load_policy
from agents.cli.train import main as train
from agents.collect.evaluation import play
from agents.envs.source import EnvSource
from agents.errors import RunError, UsageError
from agents.evaluate import main as evaluate
from tests.probes import AnySpaces, Counting, Drift, Faulty
from tests.small import assert_same, rollout, small

BOX = spaces.Box(-1, 1, (2,))


@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
def test_fractions_in_a_box_of_integers_are_kept(dtype):
    def environment():
        space = spaces.Box(0, 9, (2,), dtype)
        return TransformObservation(Counting(), lambda _: np.float32([0.25, 1.5]), space)

    batch, _ = rollout(small(environment=environment))
    assert (batch.observation[0] == [0.25, 1.5]).all()


@pytest.mark.parametrize("shape", [(6, 6), (128,)])
def test_many_bytes_stay_bytes_and_acting_cuts_their_fractions_as_training_does(shape):
    agent = small(environment=lambda: AnySpaces(spaces.Box(0, 255, shape, np.uint8), BOX))
    assert agent.observations.dtypes == [np.uint8]
    assert_same(agent.act(np.full(shape, 7.6)), agent.act(np.full(shape, 7, np.uint8)))
    for lost in (0.5, 300):
        with pytest.raises(UsageError, match="uint8 cannot hold"):
            agent.act(np.full(shape, lost))


@pytest.mark.parametrize("shape", [(4, 8, 7, 3), (4, 3, 8, 7)])
def test_stacked_colour_frames_go_through_the_cnn(eager, tmp_path, shape):
    frames = spaces.Box(0, 255, shape, np.uint8, seed=0)
    agent = small(run_dir=tmp_path / "run", environment=lambda: AnySpaces(frames, BOX))
    assert agent.observations.shapes == [(8, 7, 12)]
    stack = frames.sample()
    second = stack[1] if shape[-1] == 3 else np.moveaxis(stack[1], 0, -1)
    assert_same(agent.observations.encode(stack)[0][..., 3:6], second)
    agent.learn()
    assert_same(load_policy(agent.run_dir)(stack), agent.act(stack))
    np.testing.assert_allclose(agent(stack[None])[0], agent.act(stack), atol=1e-6)
    assert export_policy(agent.run_dir, "savedmodel", tmp_path / "out") < 1e-5


def test_the_users_own_encoder_still_gets_the_stack_as_it_is():
    def encoder(shape):
        return keras.Sequential([keras.Input(shape), keras.layers.Flatten()])

    frames = spaces.Box(0, 255, (4, 8, 7, 3), np.uint8)
    keys = {"environment": lambda: AnySpaces(frames, BOX), "encoder_model": encoder}
    assert small(**keys).observations.shapes == [(4, 8, 7, 3)]
    assert small(**keys, join_frames=True).observations.shapes == [(8, 7, 12)]


def test_dict_keys_need_not_be_text(eager, tmp_path):
    space = spaces.Dict([(("arm", (1, 2)), BOX), (np.int64(3), BOX)], seed=0)
    agent = small(run_dir=tmp_path, environment=lambda: AnySpaces(space, space))
    agent.learn()
    observation = space.sample()
    expected = agent.act(observation)
    found = load_policy(tmp_path)(observation)
    assert all((found[key] == expected[key]).all() for key in space)


def test_evaluation_leaves_a_long_time_limit_alone():
    policy = small(environment=Counting).policy()
    env = gymnasium.Wrapper(TimeLimit(Counting(length=np.inf), 12_000))
    assert play(policy, EnvSource(env), env, 1, 0).lengths == [12_000]


@pytest.mark.parametrize("cost", [{"wages": 3}, np.ones(2), "high", None])
def test_a_cost_that_is_no_number_stops_only_the_safe_agents(eager, cost):
    class Business(Drift):
        def step(self, action):
            return *super().step(action)[:4], {"cost": cost}

    history = small(environment=Business, eval_interval=32, eval_episodes=1).learn().history
    assert history["eval_return"][-1] < 0 and history["eval_cost"][-1] is None
    with pytest.raises(UsageError, match=r"must be a single number|dict of 'wages'"):
        small("ppo_lagrangian", environment=Business)


def test_an_info_of_none_is_named():
    with pytest.raises(RunError, match=r"step\(\) gave None as its info"):
        small(environment=lambda: Faulty(lambda *step: (*step[:4], None), at=2)).learn()


def test_a_box_of_bools_is_sent_to_multibinary():
    with pytest.raises(UsageError, match="Use MultiBinary"):
        small(environment=lambda: AnySpaces(BOX, spaces.Box(0, 1, (3,), bool)))


class Licensed(Drift):
    is_taken = False

    def __init__(self):
        assert not Licensed.is_taken, "no free licence"
        Licensed.is_taken = True

    def close(self):
        Licensed.is_taken = False


@pytest.mark.parametrize("keys", [{"eval_interval": 16}, {"num_envs": 2}])
@pytest.mark.parametrize("environment", [Licensed, lambda only=Drift(): only])  # noqa: B008
def test_a_simulator_that_allows_one_copy_is_told_what_to_set(eager, tmp_path, environment, keys):
    with pytest.raises(UsageError, match=r"one copy at a time.*num_envs=1, eval_interval=None"):
        small(run_dir=tmp_path / "run", environment=environment, **keys).learn()
    assert not (tmp_path / "run").exists()
    first = small(environment=environment)
    assert first.learn().history["step"] == [16, 32]
    first.close()
    with small(environment=environment) as second:
        assert second.learn().history["step"] == [16, 32]


@pytest.mark.parametrize(
    ("algorithm", "setting"),
    [
        *(("ppo", x) for x in ("rollout=1e12", "num_envs=1e8", "epochs=1e9", "eval_episodes=1e10")),
        *(
            ("td3", x)
            for x in ("batchsize=1e12", "block_steps=1e9", "gradient_updates_per_step=1e9")
        ),
        ("ppo", "hidden_sizes=(1000000,1000000)"),
        ("trpo", "critic_epochs=1e9"),
    ],
)
@pytest.mark.parametrize("seeds", [[], ["--seeds", "0-1"]])
def test_a_size_that_cannot_fit_is_refused_at_once(in_tmp, capsys, algorithm, setting, seeds):
    assert train(algorithm, ["--env", "Pendulum-v1", "--set", setting, *seeds]) == 2
    assert setting.partition("=")[0] in capsys.readouterr().err and not list(in_tmp.iterdir())


def test_too_many_episodes_are_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        evaluate(["run", "--episodes", "10000000000"])
    assert "1,000,000 or less" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("setting", "usual", "other"),
    [("floatx", "float32", "float64"), ("dtype_policy", "float32", "mixed_float16")],
)
def test_other_precisions_are_named(setting, usual, other):
    change = getattr(keras.config, f"set_{setting}")
    change(other)
    try:
        with pytest.raises(UsageError, match=rf"{other}.*set_{setting}\('float32'\)"):
            small()
    finally:
        change(usual)


def test_our_networks_ignore_keras_image_format_and_the_users_are_told():
    image = spaces.Box(0, 255, (8, 7, 3), np.uint8, seed=0)
    keys, seen = {"environment": lambda: AnySpaces(image, BOX)}, image.sample()
    expected = small(**keys).act(seen)
    keras.config.set_image_data_format("channels_first")
    try:
        assert_same(small(**keys).act(seen), expected)
        with pytest.raises(UsageError, match="set_image_data_format"):
            small(**keys, encoder_model=lambda shape: None)
    finally:
        keras.config.set_image_data_format("channels_last")


def test_a_model_of_keras_2_is_named():
    import tf_keras

    with pytest.raises(UsageError, match="Keras 2; build it with `import keras`"):
        small(actor_model=lambda shape, size: tf_keras.Sequential([tf_keras.layers.Dense(size)]))


@pytest.mark.parametrize(
    "line", ["from agents import PPOAgent", "from agents.ddpg import DDPGAgent"]
)
def test_another_backend_is_named(line):
    env = os.environ | {"KERAS_BACKEND": "torch"}
    result = subprocess.run([sys.executable, "-c", line], env=env, capture_output=True, text=True)
    assert result.stderr.endswith("torch backend. Set KERAS_BACKEND=tensorflow.\n")
