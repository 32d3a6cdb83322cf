import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents import DQNAgent, PPOAgent, export_policy, load_policy
from agents.acting.actions import ActionLayout
from agents.acting.behaviour import Behaviour
from agents.acting.carries import CorrelatedNoise, HeldNoise, Memory, RepeatedChoice
from agents.acting.description import Exploration, PolicyDescription
from agents.acting.heads import Greedy
from agents.errors import UsageError
from agents.spaces.observations import ObservationLayout
from agents.spaces.task import Task
from tests.beta import Beta
from tests.outside import Smoothing
from tests.probes import Counting
from tests.small import assert_same, small, small_cfg

BOX = spaces.Box(-1, 1, (2,))


class SmoothPPO(PPOAgent):
    def carries(self):
        return [*super().carries(), Smoothing(0.25), CorrelatedNoise(0.5)]


def smooth(run_dir=None, **keys):
    keys = {"environment": Counting, "memory": "lstm", "memory_size": 3, "num_envs": 2} | keys
    return SmoothPPO(small_cfg(**keys, log_std_init=-1.5), run_dir=run_dir, quiet=True)


def test_a_carry_from_outside_works_beside_an_lstm_in_workers_and_resumes(eager, tmp_path):
    (here := smooth(total_steps=48)).learn()
    smooth(tmp_path, workers=2).learn()
    resumed = SmoothPPO.resume(tmp_path, {"environment": Counting, "total_steps": 48}, quiet=True)
    resumed.learn()
    assert "2 workers" in resumed.rollouts.description
    assert_same(resumed.get_weights(), here.get_weights())

    batch = resumed.transitions  # Counting shows the action that it was last given
    last, applied = batch.observation[0][..., 1], batch.next_observation[0][..., 1]
    np.testing.assert_allclose(applied, 0.75 * last + 0.25 * batch.action[..., 0], atol=1e-6)
    assert np.abs(batch.memory).max() > 0 and np.abs(last).max() > 0.01


def test_it_is_in_the_saved_policy_in_policy_h5_and_in_an_export(tmp_path):
    agent = smooth()
    agent.actor.set_weights([x + 0.3 for x in agent.actor.get_weights()])
    folder, seen = agent.save_model(tmp_path), np.float32([[0, 0], [1, 0.2], [2, -0.4]])
    policy, expected = load_policy(folder), [agent.act(each) for each in seen]
    assert_same([policy(each) for each in seen], expected)
    (plain := small(environment=Counting, memory="lstm", memory_size=3)).set_weights(
        agent.get_weights()
    )
    assert expected[0] == pytest.approx(0.25 * plain.act(seen[0]))
    with pytest.raises(UsageError, match=r"acts with the carries \[Smoothing"):
        plain.load_model(folder)

    shipped = keras.models.load_model(folder / "policy.h5", compile=False)
    held = {"memory": np.zeros((1, 6)), "last_action": np.zeros((1, 1))}
    for each, action in zip(seen, expected, strict=True):
        found = shipped({"observation": each[None], **held})
        held = {name: found[f"next_{name}"].numpy() for name in held}
        np.testing.assert_allclose(found["output"][0], action, atol=1e-6)
    assert export_policy(folder, "onnx", tmp_path / "policy.onnx") < 1e-5


def described(space, exploration, carries, heads=()):
    actions = ActionLayout(space, own_heads=heads)
    return PolicyDescription(Task(ObservationLayout(BOX), actions), actions, exploration, carries)


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize(
    ("space", "heads", "carries"),
    [
        (BOX, [Beta], []),
        (BOX, [], [Memory(3), CorrelatedNoise(0.8), Smoothing(0.5)]),
        (BOX, [], [HeldNoise(2), CorrelatedNoise(0.5)]),
        (spaces.Discrete(4), [], [HeldNoise(3)]),
        (spaces.Discrete(4), [Greedy], [RepeatedChoice(3), Memory(2)]),
    ],
)
def test_acting_is_the_same_in_a_graph(space, heads, carries, uniform):
    policy, rng = (
        described(space, Exploration(0.3, uniform=uniform), carries, heads),
        np.random.default_rng(0),
    )
    width = sum(x.shape[1] for x in policy.blank_inputs(1))
    kernel = rng.normal(0, 0.3, (width, policy.actions.score_size + width - 2)).astype("f")
    behaviour = Behaviour(policy, list, lambda parts: np.concatenate(parts, 1) @ kernel)
    carried = in_graph = policy.blank(9)
    for _ in range(5):
        seen, noise = (rng.normal(size=(9, 2)).astype("f"),), policy.draw(rng, 9)
        *expected, carried = behaviour.act(seen, None, carried, noise)
        given = tf.nest.map_structure(tf.constant, (in_graph, noise, uniform))
        *found, in_graph = behaviour.act_in_graph(seen, None, *given)
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("uniform", [False, True])
def test_held_noise_lasts_its_steps_and_keeps_each_steps_distribution(uniform):
    policy = described(spaces.Discrete(2), Exploration(1.0, uniform=uniform), [HeldNoise(3)], [])
    behaviour = Behaviour(policy, list, lambda parts: np.log(np.tile([0.2, 0.8], (4000, 1))))
    carried, rng, chosen = policy.blank(4000), np.random.default_rng(0), []
    for _ in range(7):
        action, _, carried = behaviour.act((), None, carried, policy.draw(rng, 4000))
        chosen.append(action[:, 0])
    assert np.diff(chosen, axis=0).any(axis=1).tolist() == [False, False, True] * 2
    np.testing.assert_allclose(np.mean(chosen, axis=1), 0.5 if uniform else 0.8, atol=0.03)


def test_a_random_choice_lasts_its_steps_whatever_the_size_of_the_values():
    policy = described(spaces.Discrete(3), Exploration(0.0), [RepeatedChoice(4)], [Greedy])
    behaviour = Behaviour(policy, list, lambda parts: np.float32([[1e25, 0, -1e25]]))
    carried, chosen = policy.blank(1), []
    for time in range(7):
        noise, mask = (
            np.float32([[0.1, 0.2, 0.3]]) * (time == 1),
            np.array([[True, True, time != 2]]),
        )
        action, _, carried = behaviour.act((), mask, carried, noise)
        chosen.append(int(action[0, 0]))
    assert chosen == [0, 2, 1, 2, 2, 0, 0]


def test_dqns_saved_policy_grows_in_a_line_with_its_actions(tmp_path):
    env = type("Wide", (Counting,), {})()
    env.action_space = spaces.Discrete(5000)
    agent = DQNAgent(small_cfg("dqn", environment=env, buffer_size=10), quiet=True)
    assert (agent.save_model(tmp_path) / "policy.h5").stat().st_size < 400_000
