import dataclasses
import json

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from keras import layers

from agents import PPOAgent, evaluate, evaluate_policy, export_policy, load_policy
from agents.config import LinearSchedule
from agents.deploy import formats
from agents.errors import RunError, UsageError
from agents.maths.minibatches import merge_time, minibatch_rows, piece_rows
from agents.models.builders import mlp
from agents.models.networks import has_convolutions
from agents.models.recurrent import Recurrent
from tests.corridor import corridors
from tests.errands import Errand
from tests.probes import AnySpaces
from tests.shipping import seasoned
from tests.small import assert_same, rollout, rows_without_times, small

KINDS = ["lstm", "gru"]
SMALL = {"memory_size": 3, "sequence_length": 3}


@pytest.mark.parametrize("kind", KINDS)
def test_the_cell_is_keras_own(kind):
    ours, rng = Recurrent.of(kind, 3, None), np.random.default_rng(0)
    x = rng.normal(size=(5, 2, 4)).astype(np.float32)
    memory = tf.zeros((10, 6 if kind == "lstm" else 3))
    found = ours.unroll([merge_time(x)], memory, tf.ones(10), 5)[0][:, :3]
    (kernel, bias), (own, own_bias) = ours.projection.get_weights(), ours.cell.get_weights()
    if kind == "lstm":
        order = np.r_[0:6, 9:12, 6:9]  # Keras has the output gate last
        theirs = layers.LSTM(3, return_sequences=True)
        weights = [kernel[:, order], own[:, order], (bias + own_bias)[order]]
    else:
        theirs, weights = (
            layers.GRU(3, return_sequences=True),
            [kernel, own, np.stack([bias, own_bias])],
        )
    theirs.build((2, 5, 4))
    theirs.set_weights(weights)
    expected = np.swapaxes(theirs(x.swapaxes(0, 1)), 0, 1)
    np.testing.assert_allclose(np.reshape(found, (5, 2, 3)), expected, atol=1e-6)


def test_a_gradient_goes_back_through_its_piece_and_stops_at_an_episodes_start():
    cell, x = Recurrent.of("gru", 3, None), tf.Variable(tf.ones((4, 1)))
    with tf.GradientTape() as tape:
        last = cell.unroll([x], tf.zeros((4, 3)), tf.constant([False, True, True, True]), 4)[0][-1]
    assert (tape.gradient(last, x).numpy()[:, 0] != 0).tolist() == [False, True, True, True]


def test_pieces_hold_each_step_once_and_in_order():
    pieces = minibatch_rows(np.random.default_rng(0), 3 * 2, 4, epochs=2)
    for epoch in piece_rows(pieces, steps=7, num_envs=2, length=3):
        assert sorted(epoch[epoch >= 0]) == list(range(14))
        for piece in epoch.reshape(2, 3, 4).swapaxes(1, 2).reshape(-1, 3):
            real = piece[piece >= 0]
            assert (np.diff(real) == 2).all() and (piece[: len(real)] == real).all()


IMAGES = spaces.Dict(eye=spaces.Box(0, 255, (6, 6), np.uint8), memory=spaces.Discrete(3))


def encoder(shape):
    return keras.Sequential([keras.Input(shape), layers.Dense(4, "tanh")])


@pytest.mark.parametrize(
    ("algorithm", "kind", "keys"),
    [
        ("ppo", "lstm", {"num_envs": 2, "clip_eplength": 5}),
        ("ppo", "gru", {"num_envs": 2, "workers": 2, "encoder_model": encoder}),
        ("ppo", "gru", {"environment": lambda: AnySpaces(IMAGES, spaces.MultiBinary(2))}),
        ("ppo", "lstm", {"environment": lambda: corridors("SAME_STEP"), "rollout": 32}),
        ("ppo_lagrangian", "gru", {"environment": "agents/PointCircle-v0", "clip_eplength": 5}),
        ("ppo_lagrangian", "lstm", {"environment": Errand, "action_mask": True}),
    ],
)
def test_acting_and_the_update_have_the_same_states(eager, algorithm, kind, keys):
    agent = seasoned(algorithm, memory=kind, batchsize=999, **SMALL, **keys)
    assert agent.host_actor.description == "in NumPy"
    first, _ = rollout(agent)
    raw, settings = rollout(agent)
    batch = agent.remembered(tf.nest.map_structure(tf.constant, agent.normalized(raw)))
    before, after = raw.memory, batch.next_observation[-1].numpy()
    assert raw.ended[:-1].any() and np.abs(after).sum(axis=2).all()  # also at a time limit
    np.testing.assert_allclose(before[1:], np.where(raw.ended[..., None], 0, after)[:-1], atol=1e-5)
    assert not first.memory[0].any()
    if not agent.run.setup.is_batch:  # a vector environment starts anew after a pause
        assert_same(before[0].any(axis=1), ~first.ended[-1])  # carried from the last rollout
    tf.nest.map_structure(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), agent._relived(batch), batch
    )
    figures = agent.update(raw, settings | {"ppo_clip": 1e-4})
    assert figures["clip_fraction"] == 0  # every ratio is 1 before the first step


def test_padding_counts_in_no_mean(eager):
    keys = {"memory": "gru", "memory_size": 3, "batchsize": 999}
    exact, padded = (seasoned(sequence_length=length, **keys) for length in (4, 7))
    figures = [agent.update(*rollout(agent)) for agent in (exact, padded)]
    for name in ("critic_losses/value_loss", "entropy"):
        assert figures[0][name] == pytest.approx(figures[1][name], rel=1e-5)


def test_workers_evaluation_and_a_resume_change_no_bit(eager, tmp_path):
    keys = {"memory": "lstm", "num_envs": 2, "recompute_advantages": True, **SMALL}
    (whole := small(run_dir=tmp_path / "whole", total_steps=48, **keys)).learn()
    small(run_dir=tmp_path / "cut", workers=2, **keys).learn()
    (resumed := PPOAgent.resume(tmp_path / "cut", {"total_steps": 48}, quiet=True)).learn()
    (judged := small(total_steps=48, eval_interval=16, eval_episodes=1, **keys)).learn()
    assert_same([resumed.get_weights(), judged.get_weights()], [whole.get_weights()] * 2)
    assert rows_without_times(tmp_path / "cut") == rows_without_times(tmp_path / "whole")
    with pytest.raises(UsageError, match="trained with memory='lstm' and memory_size=3"):
        small().load_model(tmp_path / "whole")


@pytest.mark.long
def test_a_compiled_rollouts_memory_is_in_the_checkpoint(eager, tmp_path):
    keys = {"environment": "agents/BlindCartPole-v0", "memory": "gru", **SMALL}
    (whole := small(total_steps=48, **keys)).learn()
    small(run_dir=tmp_path, **keys).learn()
    (resumed := PPOAgent.resume(tmp_path, {"total_steps": 48}, quiet=True)).learn()
    assert_same(resumed.get_weights(), whole.get_weights())


@pytest.fixture(scope="module")
def errand(tmp_path_factory):
    """An agent that has learned a task that needs both a mask and memory."""
    keys = {"environment": "tests.errands:Errand", "action_mask": True, "memory": "lstm"}
    keys |= {"memory_size": 16, "sequence_length": 8, "num_envs": 8, "hidden_sizes": (32,)}
    keys |= {"rollout": 512, "batchsize": 128, "epochs": 4, "total_steps": 40_960}
    keys |= {"adam_actor_alpha": LinearSchedule(3e-3, 0, 40_960), "adam_critic_alpha": 3e-3}
    agent = small(run_dir=tmp_path_factory.mktemp("errand"), **keys)
    agent.learn()
    return agent


@pytest.mark.long
def test_trpo_learns_to_remember_inside_its_trust_region():
    keys = {"environment": Errand, "action_mask": True, "memory": "gru", "memory_size": 16}
    keys |= {"sequence_length": 12, "num_envs": 8, "rollout": 512, "batchsize": 128, "cg_iters": 10}
    keys |= {"cg_damping": 0.01}
    agent = small("trpo", total_steps=15_360, max_kl=0.03, hidden_sizes=(16,), **keys)
    assert 0 < max(agent.learn().history["kl"]) <= 1.5 * 0.03
    assert evaluate_policy(agent, episodes=30).mean_return > 1.3  # 0.75 without memory


def play(step, episodes):
    """The returns of `step(observation, mask, memory) -> (scores, memory)` on batches of one."""
    env, returns = Errand(), []
    for seed in episodes:
        (seen, info), memory, total = env.reset(seed=seed), np.zeros((1, 32), np.float32), 0
        for _ in range(6):
            scores, memory = step(seen[None], np.float32(info["action_mask"])[None], memory)
            seen, reward, _, _, info = env.step(np.argmax(scores))
            total += reward
        returns.append(total)
    return returns


def test_it_learns_to_remember_and_the_update_is_one_program(errand, tmp_path, capsys):
    result = evaluate_policy(errand, episodes=30)
    assert result.mean_return > 1.45 and errand.improve.trace_count == 1  # 0.75 without memory
    film = ["--video", str(tmp_path / "errand.gif"), "--episodes=30"]
    assert evaluate.main([str(errand.run_dir), "--json", *film]) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == result.mean_return


def test_the_policy_forgets_when_it_is_told_to(errand):
    policy, cues, walk = load_policy(errand.run_dir), np.eye(5, dtype=np.float32), [np.zeros(5)] * 4
    for shop in range(4):
        for act, reset in ((policy, policy.reset), (errand.act, errand.reset)):
            reset()
            assert [act(seen, mask=[1] * 4) for seen in [cues[shop], *walk, cues[4]]][-1] == shop
    for order in ([0, 1, 2, 3], [3, 1, 0, 2]):
        policy.predict(cues[order], episode_start=True, mask=np.ones((4, 4)))
        found = [policy.predict([seen] * 4, mask=np.ones((4, 4))) for seen in [*walk, cues[4]]]
        assert found[-1].tolist() == order
    errand.reset()
    for seen in [cues[2], *walk]:
        errand.act(seen, mask=[1] * 4)
    assert errand.action_distribution(cues[4], [1] * 4).mode() == 2
    assert errand.value(cues[4]) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("format", ["h5", *formats.FORMATS])
def test_every_shipped_form_carries_its_memory_through_whole_episodes(errand, tmp_path, format):
    if format == "h5":
        run = keras.models.load_model(errand.run_dir / "models/last/policy.h5", compile=False)
    else:
        assert export_policy(errand.run_dir, format, tmp_path / "out") < 1e-5
        run = formats.FORMATS[format].open(tmp_path / "out")
        assert json.loads((tmp_path / "out.json").read_text())["next_memory"]["shape"] == [None, 32]

    def step(observation, mask, memory):
        found = run({"observation": observation, "action_mask": mask, "memory": memory})
        return found["output"], np.asarray(found["next_memory"])

    result = evaluate_policy(errand, episodes=4)
    assert play(step, result.seeds) == pytest.approx(result.returns.tolist())


def test_an_export_whose_memory_drifts_is_refused(errand, tmp_path, monkeypatch):
    good = formats.FORMATS["onnx"]

    def drifting(path):
        run = good.open(path)
        return lambda batch: (found := run(batch)) | {"next_memory": 0.99 * found["next_memory"]}

    monkeypatch.setitem(formats.FORMATS, "onnx", dataclasses.replace(good, open=drifting))
    with pytest.raises(RunError, match="differs from the policy"):
        errand.export(tmp_path / "out.onnx")


def test_images_continuous_actions_and_a_key_named_memory_export(tmp_path):
    agent = seasoned(spaces=(IMAGES, spaces.Box(0, 5, (2,))), memory="gru", **SMALL)
    assert agent.export(tmp_path / "out.onnx") < 1e-5
    inputs = json.loads((tmp_path / "out.onnx.json").read_text())["inputs"]
    assert [(x["name"], x["key"]) for x in inputs] == [
        ("eye", ["eye"]),
        ("memory_", ["memory"]),
        ("memory", None),
    ]


def test_an_image_goes_through_a_cnn_before_the_memory_whatever_the_heads():
    def convolving(shape, size):
        return keras.Sequential(
            [keras.Input(shape), layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(size)]
        )

    keys = {"environment": "tests.probes:Spot", "memory": "gru"}
    assert has_convolutions(small(critic_model=mlp, **keys).recurrent.encoder)
    with pytest.raises(UsageError, match="put convolutions in encoder_model"):
        small(actor_model=convolving, **keys)
