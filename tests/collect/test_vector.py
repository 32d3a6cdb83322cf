import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from agents import PPOAgent, check, evaluate
from agents.errors import RunError, UsageError
from tests.corridor import Corridor, copying, corridors
from tests.probes import AnySpaces, Faulty
from tests.small import FOR_A_BOX, assert_same, rollout, small

pytestmark = pytest.mark.usefixtures("eager")

KINDS = [(mode.name, is_opaque) for mode in AutoresetMode for is_opaque in (False, True)]


def assert_real(batch, has_gaps=False):
    (time, length), (then, same_length) = batch.observation[0].T, batch.next_observation[0].T
    assert (then == time + 1).all() and (same_length == length).all() and (batch.reward == 1).all()
    assert_same(batch.terminated.T, (then == length) & (length % 2 == 0))
    if has_gaps:  # where one copy's steps fill up for another's, the line is cut
        assert batch.ended.T[then == length].all()
        assert (time[:, 1:] == then[:, :-1])[~batch.ended.T[:, :-1]].all()
    else:
        assert_same(batch.truncated.T, (then == length) & (length % 2 == 1))
        assert_same(time[:, 1:], np.where(batch.ended.T, 0, then)[:, :-1])


@pytest.mark.parametrize(("mode", "is_opaque"), KINDS)
def test_every_row_is_a_real_step_and_every_episode_is_counted_as_it_was(mode, is_opaque):
    ended = []

    class Noting(gymnasium.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            ended.extend([result[4]["time"]] * any(result[2:4]))
            return result

    env = SyncVectorEnv(
        [lambda: Noting(copying(Corridor(1, spread=6)))] * 4, autoreset_mode=AutoresetMode[mode]
    )
    agent = small(environment=gymnasium.vector.VectorWrapper(env) if is_opaque else env, rollout=24)
    settings = agent.config.settings_at(0)
    with agent.rollouts.running():
        for step in range(0, 240, 24):
            batch = agent.rollouts.collect(step, agent.exploration(settings), settings)
            assert batch.reward.shape == (6, 4)
            assert_real(batch, has_gaps=is_opaque and mode == "NEXT_STEP")
    episodes = agent.rollouts.episodes.recent
    assert episodes.lengths.tolist() == episodes.returns.tolist() == ended
    assert (episodes.costs == episodes.lengths / 2).all() and not env.closed


def test_copies_in_processes_and_a_simulators_own_batch():
    for is_shared in (True, False):
        env = AsyncVectorEnv([lambda: Corridor(spread=4)] * 2, is_shared, context="spawn")
        assert_real(rollout(small(environment=env))[0])
        env.close()
    env = gymnasium.make_vec("CartPole-v1", 16, vectorization_mode="vector_entry_point")
    batch, _ = rollout(small(environment=env, rollout=1024))
    place, speed = np.moveaxis(batch.observation[0][..., :2], -1, 0)
    assert batch.terminated.sum() > 16 and (batch.reward == 1).all()
    np.testing.assert_allclose(batch.next_observation[0][..., 0], place + 0.02 * speed, atol=1e-6)


@pytest.mark.parametrize("algorithm", FOR_A_BOX)
def test_every_agent_trains_on_one(algorithm):
    logs = (
        small(algorithm, environment=lambda: corridors(is_opaque=True), total_steps=64)
        .learn()
        .history
    )
    assert 64 <= logs["step"][-1] < 64 + 4  # the last step of the four copies is taken whole
    assert logs["episode_cost"][-1] == logs["episode_length"][-1] / 2


@pytest.mark.parametrize("mode", AutoresetMode)
def test_nested_spaces(mode):
    seen = spaces.Dict(a=spaces.Discrete(3), b=spaces.Tuple([spaces.Box(0, 255, (6, 6), np.uint8)]))
    taken = spaces.Dict(a=spaces.Discrete(3, start=1), b=spaces.Box(0, 2, (2,)))

    def make():
        return SyncVectorEnv([lambda: AnySpaces(seen, taken)] * 2, autoreset_mode=mode)

    assert (
        small(environment=make, eval_interval=32, eval_episodes=3).learn().history["eval_length"][1]
        >= 1
    )


def test_a_seed_repeats_and_a_resume_says_that_it_does_not(tmp_path, caplog, capsys):
    keys = {"environment": "tests.corridor:corridors"}
    one, other = small(run_dir=tmp_path, **keys), small(**keys)
    assert one.learn().history["episode_length"] == other.learn().history["episode_length"]
    assert "does not resume exactly" in one.rollouts.description
    PPOAgent.resume(tmp_path, {"total_steps": 48}, quiet=True).learn()
    assert "not exact: 4 of 4" in caplog.text and "vector environment never can" in caplog.text
    assert evaluate.main([str(tmp_path)]) == check.main([str(tmp_path), "--steps=50"]) == 0
    assert "does not resume exactly" in capsys.readouterr().out


def test_episodes_are_capped_where_we_reset_the_copies():
    batch, _ = rollout(small(environment=lambda: corridors(length=9), clip_eplength=2))
    assert batch.truncated.T.tolist() == [[False, True] * 2] * 4


@pytest.mark.parametrize(
    "keys",
    [{"workers": 2}, {"random_start_actions": 1}, {"render": True}, {"clip_eplength": 5}],
    ids=str,
)
def test_what_cannot_work_is_refused_by_name(keys):
    with pytest.raises(UsageError, match=f"{next(iter(keys))} does not work with a vector"):
        small(environment=lambda: corridors("SAME_STEP"), **keys)


def test_wrappers_are_those_for_vectors():
    doubled = (gymnasium.wrappers.vector.TransformReward, {"func": lambda reward: 2 * reward})
    assert (rollout(small(environment=corridors, env_wrappers=[doubled]))[0].reward == 2).all()
    with pytest.raises(UsageError, match=r"Widened .* gymnasium\.wrappers\.vector"):
        small(environment=corridors, env_wrappers=["tests.corridor:Widened"])


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda seen, *rest: (seen * np.nan, *rest), "observation holds a NaN"),
        (lambda seen, _, *rest: (seen, np.inf, *rest), "reward is inf"),
    ],
)
def test_a_fault_names_the_copy_and_the_step(fault, said):
    env = SyncVectorEnv([lambda: Faulty(fault, 99), lambda: Faulty(fault, 3)])
    with pytest.raises(RunError, match=f"Environment 1 failed at step 6: The {said}"):
        rollout(small(environment=env))


def test_one_that_resets_in_the_same_step_without_saying_so_is_stopped():
    env = corridors("SAME_STEP", is_opaque=True)
    agent = small(environment=gymnasium.vector.VectorWrapper(env))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(RunError, match="SAME_STEP"):
        patch.setattr("agents.envs.vector.reset_mode", lambda _: AutoresetMode.NEXT_STEP)
        agent.learn()


def test_what_info_says_of_the_whole_simulator_is_passed_over():
    class Chatty(gymnasium.vector.VectorWrapper):
        def step(self, actions):
            *outcome, info = self.env.step(actions)
            return *outcome, info | {"limits": (0, 1), "about": {"names": ["a"]}, "version": 3}

    logs = small(environment=Chatty(corridors())).learn().history
    assert {name for name in logs if "info/" in name} >= {"info/time"}
    assert not {"info/limits", "info/about", "info/version"} & logs.keys()
