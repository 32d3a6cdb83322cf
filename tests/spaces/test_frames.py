"""`frame_stack`, and `predict`."""

import gymnasium
import keras
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from agents import export_policy, load_policy
from agents.errors import UsageError
from agents.spaces.frames import Frames
from agents.spaces.observations import ObservationLayout
from tests.corridor import Corridor, corridors
from tests.probes import random_space
from tests.shipping import samples, seasoned
from tests.small import assert_same, rollout, small

pytestmark = pytest.mark.usefixtures("eager")


def batched(space, values):
    return concatenate(space, values, create_empty_array(space, len(values)))


@pytest.mark.parametrize(
    "keys",
    [
        {"environment": Corridor},
        {"environment": Corridor, "workers": 1},
        {"environment": lambda: corridors("SAME_STEP", spread=0), "rollout": 32},
        {"environment": lambda: corridors("DISABLED", spread=0), "rollout": 32},
        {"environment": lambda: corridors(is_opaque=True, spread=0), "rollout": 32},
    ],
)
def test_a_stack_starts_afresh_in_each_episode_and_ends_with_the_true_last_frame(keys):
    transitions, _ = rollout(small(frame_stack=3, **keys))
    assert transitions.observation[0][:4, 0, :, 0].tolist() == [
        [0, 0, 0],
        [0, 0, 1],
        [0, 1, 2],
        [0, 0, 0],
    ]
    assert transitions.next_observation[0][2, 0, :, 0].tolist() == [1, 2, 3]


def test_a_compiled_environment_stacks_inside_its_rollout():
    agent = small(environment="agents/CartPole-v1", frame_stack=2, clip_eplength=5)
    batch, _ = rollout(agent)
    now, then = batch.observation[0][:, 0], batch.next_observation[0][:, 0]
    assert "inside XLA" in agent.rollouts.description
    assert_same(then[:, 0], now[:, 1])
    assert [np.array_equal(*frames) for frames in now[:6]] == [True, *[False] * 4, True]


@pytest.mark.parametrize("seed", range(12))
def test_a_batch_is_encoded_as_its_rows_are(seed):
    space = random_space(np.random.default_rng(seed), images=True)
    layout = ObservationLayout(space, frame_stack=1 + seed % 3)
    together, apart = Frames(layout, 2), [Frames(layout), Frames(layout)]
    for time in range(4):
        rows = samples(space, 2, seed=time)
        parts = together.encode(batched(space, rows))
        each = [frames.encode(row) for frames, row in zip(apart, rows, strict=True)]
        assert_same(parts, tuple(map(np.stack, zip(*each, strict=True))))
        assert [part.shape[1:] for part in parts] == layout.shapes


@pytest.mark.parametrize(
    ("frame", "shapes"),
    [
        ((84, 84), [(84, 84, 6)]),
        ((5, 5), [(5, 5, 6)]),
        ((3, 8, 9), [(8, 9, 18)]),
        ((128,), [(6, 128)]),
    ],
)
def test_one_frame_decides_what_is_an_image(frame, shapes):
    layout = ObservationLayout(spaces.Box(0, 255, frame, np.uint8), frame_stack=6)
    assert (layout.shapes, len(layout.images)) == (shapes, len(frame) > 1)


def test_the_loaded_policy_stacks_and_the_files_take_gymnasiums_stack(tmp_path, caplog):
    agent = seasoned(environment="Pendulum-v1", frame_stack=3, normalize_observations=False)
    folder = agent.save_model(tmp_path)
    policy, shipped = (
        load_policy(folder),
        keras.models.load_model(folder / "policy.h5", compile=False),
    )
    env = gymnasium.wrappers.FrameStackObservation(gymnasium.make("Pendulum-v1"), 3)
    for episode in range(2):
        stack, _ = env.reset(seed=episode)
        policy.reset()
        agent.reset()
        for _ in range(4):
            action = policy(stack[-1])
            assert_same(agent.act(stack[-1]), action)
            np.testing.assert_allclose(shipped(stack[None])[0], action, atol=1e-5)
            stack = env.step(action)[0]
    assert export_policy(folder, "onnx", tmp_path / "policy.onnx") < 1e-5
    assert "latest 3 observations" in caplog.text
    with pytest.raises(UsageError, match="trained with frame_stack=3"):
        small(environment="Pendulum-v1").load_model(folder)


def test_stacked_images_and_choices_export(tmp_path):
    seen = spaces.Dict(eye=spaces.Box(0, 255, (6, 7, 3), np.uint8), room=spaces.Discrete(3))
    agent = seasoned(spaces=(seen, spaces.Discrete(2)), frame_stack=2)
    assert agent.export(tmp_path / "policy", "savedmodel") < 1e-5


@pytest.mark.parametrize("seed", range(6))
def test_predict_gives_each_row_what_a_policy_of_its_own_would(seed):
    rng = np.random.default_rng(seed)
    seen, taken = random_space(rng), random_space(rng)
    agent = seasoned(spaces=(seen, taken), frame_stack=1 + seed % 2)
    policy, of_lists, apart = agent.policy(), agent.policy(), [agent.policy() for _ in range(3)]
    for time in range(4):
        rows, starts = samples(seen, 3, seed=time), [False, time == 2, False]
        if time == 2:
            apart[1].reset()
        expected = [each(row) for each, row in zip(apart, rows, strict=True)]
        actions = policy.predict(batched(seen, rows), episode_start=starts)
        assert_same(of_lists.predict(rows, episode_start=starts), actions)
        assert_same(list(iterate(gymnasium.vector.utils.batch_space(taken, 3), actions)), expected)


def test_predict_refuses_a_single_observation_and_a_nan():
    policy = small().policy()
    with pytest.raises(UsageError, match=r"For a single one, call policy\(observation\)"):
        policy.predict([1.0, 2.0, 3.0])
    with pytest.raises(UsageError, match="NaN"):
        policy.predict([[1.0, 2.0, np.nan]])
