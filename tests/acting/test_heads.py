import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents import PPOAgent, export_policy, load_policy
from agents.acting.actions import ActionLayout
from agents.acting.distribution import ActionDistribution
from agents.acting.heads import KNOWN_HEADS, STANDARD_HEADS, Greedy, SquashedGaussian
from agents.envs import CompiledEnv, Step
from agents.errors import UsageError
from tests.beta import Beta
from tests.lever import PAY, Lever
from tests.small import assert_same, small, small_cfg

BOX = spaces.Box(-1, 1, (2,))
SPACES = {"continuous": BOX, "choice": spaces.Discrete(4), "binary": spaces.MultiBinary(3)}


OURS = [*STANDARD_HEADS, SquashedGaussian, Greedy]


def test_every_head_of_ours_is_tested_here():
    ours = {head for head in KNOWN_HEADS.values() if head.__module__.startswith("agents.")}
    assert ours == set(OURS)


@pytest.mark.parametrize("head", [*OURS, Beta])
@pytest.mark.parametrize("alone", [True, False])
def test_a_heads_forms_agree(head, alone):
    space = SPACES[head.kind] if alone else spaces.Tuple([*SPACES.values(), BOX])
    layout, rng = ActionLayout(space, own_heads=[head]), np.random.default_rng(0)
    scores = rng.normal(0, 0.5, (200, layout.score_size)).astype(np.float32)
    for noise in (None, layout.draw_noise(rng, 200, 0.5)):
        in_graph = layout.choose_in_graph(tf.constant(scores), noise)
        np.testing.assert_allclose(in_graph, layout.choose(scores, noise), atol=1e-4)

    inputs = keras.Input((layout.score_size,))
    in_h5 = keras.Model(inputs, layout.outputs_as_layers(keras.layers.Identity()(inputs)))(scores)
    exported = in_h5.numpy()
    np.testing.assert_allclose(
        ActionLayout(space).choose(exported), layout.choose(scores), atol=1e-6
    )

    if head is SquashedGaussian:  # its entropy has no closed form, and test_sac.py has its density
        return
    # Samples come from the distribution that learning assumes.
    same = np.repeat(scores[:1], 20_000, axis=0)
    samples = layout.choose(same, layout.draw_noise(rng, len(same), 0.5))
    distribution = ActionDistribution(layout.heads, tf.constant(same), tf.math.log([0.5]))
    surprise = -np.mean(distribution.log_prob(tf.constant(samples)))
    assert surprise == pytest.approx(float(distribution.entropy()[0]), abs=0.06)


class BetaPPO(PPOAgent):
    action_heads = (Beta,)


class CompiledLever(CompiledEnv):
    observation_space, action_space = Lever.observation_space, Lever.action_space

    def reset(self, count, seed):
        return tf.random.stateless_normal((count, 1), seed)

    def step(self, state, action, seed):
        reward = tf.linalg.matvec(action, np.float32(PAY))
        return Step(state, reward, tf.ones_like(reward, tf.bool))


LEARNS = {"rollout": 128, "num_envs": 4, "total_steps": 1280, "adam_actor_alpha": 0.01}


@pytest.mark.parametrize(
    ("keys", "where"),
    [
        ({"environment": Lever}, "in this process"),
        ({"environment": Lever, "workers": 2}, "in 2 workers"),
        ({"environment": CompiledLever}, "inside XLA"),
    ],
)
def test_a_head_from_outside_learns_wherever_rollouts_run(keys, where):
    agent = BetaPPO(small_cfg(**LEARNS | keys), quiet=True)
    returns = agent.learn().history["episode_return"]
    assert where in agent.rollouts.description and not agent.log_std_stateless.shape[0]
    assert abs(returns[0]) < 0.15 and returns[-1] > 0.6


def test_a_head_from_outside_is_saved_loaded_and_exported(eager, tmp_path):
    agent = BetaPPO(small_cfg(adam_actor_alpha=0.1), run_dir=tmp_path / "run", quiet=True)
    agent.learn()
    model, observation = tmp_path / "run/models/last", np.float32([4, 5, 6])
    assert_same(load_policy(model)(observation), action := agent.act(observation))
    shipped = keras.models.load_model(model / "policy.h5", compile=False)
    np.testing.assert_allclose(shipped(observation[None])[0], action, atol=1e-5)
    assert export_policy(model, "savedmodel", tmp_path / "out") < 1e-5

    with pytest.raises(UsageError, match=r"with the action heads \['Beta'\]"):
        small().load_model(model)
    about = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(about | {"heads": ["Theirs"]}))
    with pytest.raises(UsageError, match=r"head 'Theirs'.*Import the module"):
        load_policy(model)
