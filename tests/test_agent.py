import itertools

import keras
import numpy as np
import pytest
from gymnasium import spaces

from agents import load_policy
from agents.evaluate import main as evaluate
from tests.probes import AnySpaces, Mimic, Spot, is_member, random_space
from tests.small import assert_same, flat, long, rollout, small


def test_a_seed_fixes_the_weights_to_the_bit_with_two_agents_in_one_process():
    first, second = small(seed=3), small(seed=3)
    first.learn(total_steps=16)
    np.random.seed(1), keras.utils.set_random_seed(1)
    second.learn()
    first.learn(total_steps=32)
    assert_same(first.get_weights(), second.get_weights())


@pytest.mark.parametrize("environment", ["tests.probes:Drift", "agents/ReachingDot-v0"])
def test_another_seed_changes_the_weights_the_resets_the_noise_and_the_order(eager, environment):
    found = []
    for seed in (0, 1):
        agent = small(environment=environment, seed=seed, rollout=4)
        batch, _ = rollout(agent)
        drawn = agent.update_rng().random()
        found.append([flat(agent.actor.weights), batch.observation[0][0], batch.action, drawn])
    assert all(np.abs(a - b).max() > 0.05 for a, b in zip(*found, strict=True))


def test_stock_callbacks_work(eager, in_tmp):
    agent = small(total_steps=1000)
    stopping = keras.callbacks.EarlyStopping("step", mode="min", patience=2)
    saving = keras.callbacks.ModelCheckpoint("agent.weights.h5", save_weights_only=True)
    history = agent.learn([stopping, saving, keras.callbacks.CSVLogger("own.csv")])
    assert history.history["step"] == [16, 32, 48] and history.epoch == [0, 1, 2]
    assert sorted(path.name for path in in_tmp.iterdir()) == ["agent.weights.h5", "own.csv"]
    other = small(seed=1)
    other.load_weights("agent.weights.h5")
    assert_same(other.act([4, 5, 6]), agent.act([4, 5, 6]))


def test_early_stopping_restores_the_whole_policy(eager):
    agent, acts = small(total_steps=1000), []
    stopping = keras.callbacks.EarlyStopping("step", mode="min", restore_best_weights=True)
    note = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: acts.append(agent.act([4, 5, 6])))
    agent.learn([note, stopping])
    assert (acts[0] != acts[-1]).all()
    assert_same(agent.act([4, 5, 6]), acts[0])


@pytest.mark.parametrize(
    ("centers", "returns"), [(False, [16, 32, 32, 48]), (True, [32, 32, 48, 48])]
)
def test_moments_are_primed_and_then_merged_around_each_update(eager, centers, returns):
    agent, counts = small(center_rewards=centers), []

    def note(*_):
        counts.append((agent.normalizer.features.count, agent.normalizer.returns.count))

    agent.learn([keras.callbacks.LambdaCallback(on_train_batch_begin=note, on_epoch_end=note)])
    assert counts == list(zip([16, 32, 32, 48], returns, strict=True))


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1.0), (0.0, 1e-9)])
def test_the_networks_see_untidy_readings_as_they_see_tidy_ones(eager, tmp_path, offset, scale):
    tidy, untidy = (small(environment=lambda of=of: Mimic(*of)) for of in [(), (offset, scale)])
    tidy.learn(), untidy.learn()
    np.testing.assert_allclose(flat(untidy.weights), flat(tidy.weights), atol=1e-5)
    shipped = keras.models.load_model(untidy.save_model(tmp_path) / "policy.h5", compile=False)
    signs = np.array([[-1.0], [1.0]])
    np.testing.assert_allclose(shipped(offset + scale * signs), tidy(signs), atol=1e-6)


@pytest.mark.parametrize("algorithm", ["ppo", long("trpo")])
def test_a_cnn_learns_in_a_graph_without_xla_and_repeats_to_the_bit(algorithm):
    def learned():
        keys = {"rollout": 64, "total_steps": 1280, "hidden_sizes": ()}
        agent = small(
            algorithm, environment=Spot, **keys | ({"epochs": 4} if algorithm == "ppo" else {})
        )
        first = agent.actor.weights[0].numpy()
        returns = agent.learn().history["episode_return"]
        assert returns[0] < 0.7 and returns[-1] > 0.9
        assert first.ndim == 4 and (agent.actor.weights[0].numpy() != first).any()
        assert not agent.improve.jit_compile
        return agent.get_weights()

    assert_same(learned(), learned())
    assert small(algorithm).improve.jit_compile


def test_a_cnn_learns_from_replay_without_xla_too():
    assert not small("dqn", environment=Spot).improve.jit_compile
    assert small("dqn").improve.jit_compile


def scores_as_action(scores, agent):
    """What policy.h5's output means, worked out from the spaces alone."""
    values, scores = [], iter(np.ravel(scores))
    for head in agent.actions.heads:
        own = np.fromiter(itertools.islice(scores, head.scores.stop - head.scores.start), float)
        first = agent.actions.low[head.actions]
        values += list({"choice": first + own.argmax(), "binary": own > 0}.get(head.kind, own))
    return np.array(values, float)


@pytest.mark.parametrize(
    ("algorithm", "seed"),
    [("ppo", seed) for seed in range(6)]
    + [("trpo", 6), ("trpo", 7), ("ppo_lagrangian", 8), ("ddpg", 9), ("td3", 10), ("lbpo", 11)]
    + [("sac", 12)],
)
def test_any_spaces_train_save_load_and_evaluate(eager, tmp_path, monkeypatch, algorithm, seed):
    rng = np.random.default_rng(seed)
    shown = random_space(rng, images=True)
    if seed % 3 == 0:
        shown = spaces.Dict(eye=spaces.Box(0, 255, (2, 6, 7), np.uint8), rest=shown)
    taken = spaces.Tuple([random_space(rng), random_space(rng)]) if seed % 2 else random_space(rng)
    if seed > 8:
        taken = spaces.Box(np.float32([[-1, 2]]), np.float32([[0, 9]]))
    monkeypatch.setattr("tests.probes.made", lambda: AnySpaces(shown, taken), raising=False)
    agent = small(algorithm, tmp_path, environment="tests.probes:made")
    agent.learn()
    shipped = keras.models.load_model(tmp_path / "models/last/policy.h5", compile=False)
    shown.seed(0)
    observation = shown.sample()
    assert is_member(agent.act(observation), taken)
    assert_same(load_policy(tmp_path)(observation), agent.act(observation))

    inputs = {leaf.name: leaf.read(observation)[None] for leaf in agent.observations.leaves}
    if not isinstance(shown, spaces.Dict):
        inputs = list(inputs.values()) if isinstance(shown, spaces.Tuple) else inputs["observation"]
    scores = agent.host_actor.network()(
        agent.normalizer.scaling(tuple(x[None] for x in agent.observations.encode(observation)))
    )
    expected = agent.actions.applied(agent.actions.choose(scores))[0]
    np.testing.assert_allclose(scores_as_action(shipped(inputs), agent), expected, atol=1e-5)
    assert evaluate([str(tmp_path), "--env", "tests.probes:made", "--stochastic"]) == 0
