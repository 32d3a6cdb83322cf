import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv

from agents import evaluate_policy
from agents.check import main as check
from agents.collect.transitions import Transitions
from agents.envs.goals import Goals
from agents.envs.tasks.bit_flip import BitFlipEnv
from agents.errors import UsageError
from agents.replay.hindsight import Hindsight
from agents.replay.sampler import Sampler
from agents.replay.store import Replay
from agents.spaces.observations import ObservationLayout
from tests.small import rollout, small

NO_INFO = np.zeros((2, 0))
LINE = spaces.Box(-np.inf, np.inf, (1,))
GAMMA = 0.5


class Walk(gymnasium.Env):
    """Walks along a line, and is paid for being near a goal that it never reaches."""

    observation_space = spaces.Dict(achieved_goal=LINE, desired_goal=LINE)
    action_space = spaces.Box(1, 2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.time = np.float32([self.np_random.integers(99)]), 0
        return self.shown(), {}

    def step(self, action):
        self.place, self.time = self.place + action, self.time + 1
        reward = self.compute_reward(self.place, self.shown()["desired_goal"], {})
        return self.shown(), reward, False, self.time == 5, {}

    def shown(self):
        return {"achieved_goal": self.place, "desired_goal": np.float32([-7])}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.abs(achieved_goal - desired_goal).sum(axis=-1)


class Arriving(Walk):
    def compute_terminated(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1)


def filled(seed, prioritized=False):
    """A ring of steps whose next place is their name, and each one's future in its episode."""
    rng, layout = np.random.default_rng(seed), ObservationLayout(Walk.observation_space)
    envs, capacity = rng.integers(1, 4), rng.integers(11, 40)
    replay, time, episodes = Replay(capacity, layout, 1, prioritized), 0, [[] for _ in range(envs)]
    steps, order = {}, []
    for count in rng.integers(1, 16, 5):
        place = 1000 * np.arange(envs) + time + np.arange(count)[:, None]
        terminated, truncated = rng.random((2, count, envs)) < 0.1
        seen = [(np.stack([place + x, -7 + 0 * place], -1).astype(np.float32),) for x in (0, 1)]
        rest = (-(place + 8.0), 0 * place, seen[1], terminated, truncated)
        replay.add(Transitions(seen[0], place[..., None], *rest))
        for at, name in np.ndenumerate(place + 1):
            episodes[at[1]].append((name, terminated[at]))
            steps[name], order = episodes[at[1]], [*order, name]
            if terminated[at] or truncated[at]:
                episodes[at[1]] = []
        time += count
    return replay, {n: [x for x in steps[n] if x[0] >= n] for n in order[-capacity:]}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    ("n_step", "env"), [(4, None), (1, Walk), (3, Walk), (1, Arriving), (3, Arriving)]
)
def test_each_row_is_what_its_own_episode_would_have_given(seed, n_step, env):
    replay, futures = filled(seed, prioritized=seed % 2)
    hindsight = env and Hindsight(Goals(env(), ObservationLayout(Walk.observation_space)))
    _, sample = Sampler(replay, n_step, GAMMA, hindsight).sample(np.random.default_rng(0), (2, 400))
    drawn = set()
    for at in np.ndindex(2, 400):
        (place, goal), (last, next_goal) = sample.observation[0][at], sample.next_observation[0][at]
        future, total = futures[place + 1], 0
        for k, (name, fell) in enumerate(future[:n_step]):
            total += GAMMA**k * -abs(name - goal)
            if ends := fell or (env is Arriving and name == goal):
                break
        assert goal == next_goal and (goal == -7 or goal in dict(future))
        assert (sample.action[at], last, sample.terminated[at]) == (place, name, ends)
        assert sample.reward[at] == pytest.approx(total)
        assert n_step == 1 or sample.discount[at] == GAMMA ** (k + 1)
        drawn.add((place + 1, goal))
    relabelled = np.mean(sample.observation[0][..., 1] != -7)
    assert relabelled == pytest.approx(0.8 * bool(env), abs=0.05)
    assert not env or sum((n, x[-1][0]) in drawn for n, x in futures.items()) > len(futures) / 2


def test_an_end_at_the_old_goal_is_none_under_a_new_one():
    layout = ObservationLayout(Walk.observation_space)
    replay, ended = Replay(9, layout, 1), np.ones((1, 1), bool)
    replay.add(Transitions(*[(x := np.full((1, 1, 2), 3.0),), ended, ended, 0, (x,)], ended, ended))
    outcome = Hindsight(Goals(Arriving(), layout)).outcome(replay, np.array([0]), np.ones((1, 1)))
    assert (outcome[0], outcome[1]) == (-2, False)


def test_steps_that_do_not_join_are_not_summed():
    """As after a resume that could not replay its episodes."""
    replay, no = Replay(9, ObservationLayout(LINE), 1), np.zeros((2, 1), bool)
    for first in (0.0, 50.0):
        place = first + np.arange(2).reshape(2, 1, 1)
        replay.add(Transitions((place,), place, 1 + no, no, (place + 1,), no, no))
    assert replay.steps_left(np.arange(4)).tolist() == [1, 0, 1, 0]


def samples_given(agent):
    found, improve = [], agent.improve
    agent.improve = lambda *given: found.append(given[0]) or improve(*given)
    agent.learn()
    return found


@pytest.mark.parametrize("algorithm", ["ddpg", "td3", "sac", "dqn"])
def test_every_agent_bootstraps_with_the_rows_own_discount(eager, algorithm):
    agent = small(algorithm, n_step=3, gamma=GAMMA, batchsize=64)
    (sample,) = samples_given(agent)
    assert set(sample.discount.ravel()) == {0.5, 0.25, 0.125}
    expected = sample.reward + sample.discount * ~sample.terminated
    np.testing.assert_allclose(agent.td_target(sample, np.ones((2, 64), np.float32)), expected)


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class DoubledThroughout(Doubled):
    def compute_reward(self, *arguments):
        return 2 * self.env.unwrapped.compute_reward(*arguments)


@pytest.mark.parametrize(
    ("algorithm", "keys", "factor"),
    [
        ("sac", {"env_wrappers": [DoubledThroughout], "frame_stack": 2}, 2),
        ("td3", {"reward_transform": lambda reward: 3 * reward, "prioritized_replay": True}, 3),
        ("ddpg", {"environment": lambda: SyncVectorEnv([Walk] * 2)}, 1),
    ],
)
def test_goals_are_replaced_before_normalisation(eager, algorithm, keys, factor):
    keys = {"environment": Walk, "normalize_rewards": False, "batchsize": 64} | keys
    agent = small(algorithm, **keys, hindsight=True, clip_observations=None)
    agent.merge_observations(rollout(agent)[0])
    scaling, agent.merge_observations = agent.normalizer.scaling, lambda transitions: None
    (sample,) = samples_given(agent)
    width = sample.observation[0].shape[-1]
    zero, one = (scaling((np.full((1, width), x, np.float32),))[0] for x in (0, 1))
    raw = (sample.next_observation[0] - zero) / (one - zero)
    distance = np.abs(raw[..., width // 2 - 1] - raw[..., -1])
    np.testing.assert_allclose(sample.reward, -factor * distance, atol=0.01)
    # The real goal never varies, so moments of it alone would blow the new ones up.
    assert (sample.reward == 0).any() and np.abs(sample.observation[0][..., -1]).max() < 30


@pytest.mark.parametrize(
    "reward",
    [lambda a, b, info: -np.linalg.norm(a - b), lambda a, b, info: -abs(a.item() - b.item())],
)
def test_a_reward_written_for_one_goal_is_asked_for_each(caplog, reward):
    (env := Walk()).compute_reward = reward
    goals = Goals(env, ObservationLayout(env.observation_space))
    assert goals.reward(np.float32([[1], [5]]), np.float32([[2], [2]]), NO_INFO).tolist() == [
        -1,
        -3,
    ]
    assert "does not take a batch" in caplog.text


def test_one_answer_stands_for_a_batch_only_if_no_goal_is_read(caplog):
    env, achieved = Walk(), np.float32([[0], [1e9]])
    env.compute_terminated = lambda a, b, info: False
    goals = Goals(env, layout := ObservationLayout(env.observation_space))
    assert (
        goals.terminated(achieved, achieved, NO_INFO).tolist() == [False, False] and not caplog.text
    )
    env.compute_terminated = lambda a, b, info: bool(np.abs(a).max() > 1e8)
    assert Goals(env, layout).terminated(achieved, achieved, NO_INFO).tolist() == [False, True]


class Priced(Walk):
    price = 1.0

    def compute_reward(self, *arguments):
        return self.price * super().compute_reward(*arguments)


@pytest.mark.parametrize("way", ["schedule", "call"])
def test_new_goals_are_paid_by_the_present_rule(eager, way):
    schedules = {"price": lambda step: 1.0 if step < 16 else -1.0} if way == "schedule" else {}
    keys = {"env_schedules": schedules, "batchsize": 64, "normalize_observations": False}
    agent = small("sac", environment=Priced, hindsight=True, **keys)
    if way == "call":
        agent.call_envs("set_wrapper_attr", "price", -1.0)
    (sample,) = samples_given(agent)
    relabelled = sample.reward[sample.observation[0][..., 1] != -7]
    assert relabelled.min() >= 0 < relabelled.max()


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"observation_space": spaces.Dict(achieved_goal=LINE)}, "finds no desired_goal"),
        ({"compute_reward": None}, "finds no compute_reward"),
        (
            {"observation_space": spaces.Dict(achieved_goal=LINE, desired_goal=spaces.Discrete(2))},
            "cannot use",
        ),
    ],
)
def test_an_environment_without_the_interface_is_refused(changes, said):
    with pytest.raises(UsageError, match=said):
        small("sac", environment=type("Lacking", (Walk,), changes), hindsight=True)


def test_the_check_points_to_hindsight_and_to_the_agent(capsys):
    assert check(["--env", "agents/BitFlip-v0", "--steps", "50"]) == 0
    report = capsys.readouterr().out
    assert "set hindsight=True" in report and "start with dqn" in report and "sac" not in report


def test_hindsight_finds_a_goal_that_random_play_does_not():
    keys = {"environment": lambda: BitFlipEnv(10), "hidden_sizes": (128,), "gamma": 0.9}
    keys |= {"block_steps": 100, "transitions_per_step": 1, "batchsize": 64, "total_steps": 6000}
    keys |= {"buffer_size": 6000, "target_update_interval": 100, "adam_critic_alpha": 3e-3}
    agents = [small("dqn", **keys, hindsight=hindsight) for hindsight in (True, False)]
    successes = []
    for agent in agents:
        agent.learn()
        successes.append(evaluate_policy(agent, episodes=50).mean_info()["is_success"])
    assert successes[0] > 0.9 and successes[1] < 0.3
