import numpy as np
import pytest
from gymnasium import spaces

from agents.errors import RunError, UsageError
from tests.probes import Counting, Drift, Faulty
from tests.small import assert_same, rollout, small

RAW = {"normalize_observations": False, "normalize_rewards": False}


@pytest.mark.parametrize(
    ("environment", "keys", "is_real"),
    [
        (Counting, {}, True),
        (lambda: Counting(ending="truncated"), {}, False),
        (lambda: Counting(length=99), {"clip_eplength": 3}, False),
        (lambda: Counting(length=99), {"clip_eplength": 3, "bootstrap_truncated": False}, True),
    ],
)
def test_each_row_has_its_true_next_observation_and_its_own_end(environment, keys, is_real):
    batch, _ = rollout(small(environment=environment, rollout=14, num_envs=2, **RAW, **keys))
    assert batch.observation[0][:, :, 0].T.tolist() == [[0, 1, 2, 0, 1, 2, 0]] * 2
    assert batch.next_observation[0][:, :, 0].T.tolist() == [[1, 2, 3, 1, 2, 3, 1]] * 2
    assert batch.reward.T.tolist() == [[1, 2, 3, 1, 2, 3, 1]] * 2
    assert batch.ended.T.tolist() == [[0, 0, 1, 0, 0, 1, 0]] * 2
    assert (batch.terminated == batch.ended & is_real).all()


def test_the_sample_is_stored_and_only_the_environments_copy_is_clipped():
    batch, _ = rollout(small(environment=lambda: Counting(low=0.0, high=4.0), rollout=64, **RAW))
    assert np.abs(batch.action).max() > 1
    applied = batch.next_observation[0][..., 1:]
    np.testing.assert_allclose(applied, np.clip(2 + 2 * batch.action, 0, 4), atol=1e-6)


def test_environments_and_rollouts_have_random_streams_of_their_own():
    agent = small(num_envs=2, **RAW)
    first, _ = rollout(agent)
    agent.progress.step = 16
    second, _ = rollout(agent)
    assert (first.observation[0][0, 0] != first.observation[0][0, 1]).all()
    assert np.abs(first.action[:, 0] - first.action[:, 1]).max() > 1
    assert np.abs(first.action - second.action).max() > 1


def test_ou_noise_is_per_environment_and_starts_again_with_each_episode():
    keys = {"environment": Counting, "num_envs": 2, "noise_theta": 0.25, "warmup_steps": 0}
    batches = []
    for noise in ("gaussian", "ou"):
        agent = small("ddpg", **keys, noise=noise)
        agent.actor.set_weights([0 * weight for weight in agent.actor.get_weights()])
        batches.append(np.concatenate([rollout(agent)[0].action[..., 0] for _ in range(2)]))
    draws, found = batches
    for time in range(16):
        kept = 0.75 * found[time - 1] if time % 3 else 0
        np.testing.assert_allclose(found[time], draws[time] + kept, atol=1e-6)


def test_random_start_actions_are_not_in_the_batch():
    keys = {"environment": lambda: Counting(length=4), "random_start_actions": 9, "rollout": 200}
    batch, _ = rollout(small(**keys, **RAW))
    assert set(batch.observation[0][1:, :, 0][batch.ended[:-1]]) == {0, 1, 2, 3}


def test_reward_transform_changes_what_is_learned_and_not_what_is_logged():
    agent = small(environment=Counting, reward_transform=lambda r: -r, rollout=3, **RAW)
    assert rollout(agent)[0].reward.ravel().tolist() == [-1, -2, -3]
    assert agent.rollouts.episodes.finished.returns.tolist() == [6]


class Reusing(Drift):
    def __init__(self):
        self.shown = np.zeros(3, np.float32)

    def reset(self, **options):
        self.shown[:], info = super().reset(**options)
        return self.shown, info

    def step(self, action):
        self.shown[:], *rest = super().step(action)
        return self.shown, *rest


class Loose(Drift):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation.tolist(), np.array([reward]), int(terminated), np.bool_(truncated), info


class SixValues(Drift):
    def step(self, action):
        observation, reward, *ends, info = super().step(action)
        return observation, reward, info["cost"], *ends, {}


@pytest.mark.parametrize("environment", [Reusing, Loose, SixValues])
def test_untidy_environments_give_what_a_tidy_one_does(environment):
    assert_same(rollout(small(environment=environment))[0], rollout(small())[0])


def test_a_python_number_serves_as_a_scalar_observation():
    class Scalar(Counting):
        def reset(self, **options):
            return super().reset(**options)[0][0].item(), {}

        def step(self, action):
            observation, *rest = super().step(action)
            return int(observation[0]), *rest

    def make():
        env = Scalar()
        env.observation_space = spaces.Box(0, 3, ())
        return env

    batch, _ = rollout(small(environment=make, rollout=4))
    assert batch.observation[0].ravel().tolist() == [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda o, *rest: (o * np.nan, *rest), "observation holds a NaN"),
        (lambda o, *rest: (o[:2], *rest), r"shape \(2,\) instead of \(3,\)"),
        (lambda o, r, *rest: (o, np.inf, *rest), "reward is inf"),
        (lambda o, r, *rest: (o, None, *rest), "reward is None"),
        (lambda o, r, done, _, info: (o, r, done, info), "4 values.*Split the old `done`"),
        (lambda *_: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_a_fault_is_named_with_its_environment_and_step(fault, message):
    made = iter([Drift(), Drift(), Faulty(fault, at=3)])  # the first only shows the spaces
    with pytest.raises(RunError, match=f"Environment 1 failed at step 6: .*{message}"):
        rollout(small(environment=lambda: next(made), num_envs=2))


def test_one_object_cannot_stand_for_several_environments():
    env = Drift()
    with pytest.raises(UsageError, match="same object"):
        rollout(small(environment=lambda: env, num_envs=2))


def test_a_weight_that_is_not_finite_never_reaches_the_environment():
    agent = small(environment=Counting)
    agent.actor.weights[0].assign(np.full((2, 5), np.nan))
    with pytest.raises(RunError, match="A weight of the actor is NaN"):
        rollout(agent)
