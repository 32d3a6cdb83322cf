import json
import re

import gymnasium
import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from agents import PPOAgent, check, evaluate, evaluate_policy, export_policy, load_policy
from agents.acting.actions import ActionLayout
from agents.acting.distribution import ActionDistribution
from agents.envs import CompiledEnv, Step
from agents.errors import RunError, UsageError
from agents.spaces.masks import MaskForm
from tests.beta import Beta
from tests.errands import Doors, unlocked
from tests.shipping import seasoned
from tests.small import assert_same, long, rollout, small

BOX = spaces.Box(-1, 1, (2,))
MIXED = spaces.Dict(a=spaces.Discrete(2), b=BOX, c=spaces.MultiDiscrete([2, 3]))


class CompiledDoors(CompiledEnv):
    """The state is the one locked door. Trying it pays NaN, which stops the run."""

    observation_space, action_space, max_episode_steps = (
        spaces.Box(0, 3, (1,)),
        spaces.Discrete(4),
        5,
    )

    def __init__(self, factor=1):
        self.factor = factor

    def reset(self, count, seed):
        return tf.floor(4 * tf.random.stateless_uniform((count, 1), seed))

    def step(self, state, action, seed):
        action = tf.cast(action, tf.float32)
        state = tf.where(state == action[:, None], np.nan, self.reset(state.shape[0], seed))
        return Step(state, action, action < 0, 0 * action)

    def action_masks(self, state):
        return tf.cast(state != tf.range(4.0), tf.int32) * self.factor


def vector(mode, where="info", is_opaque=False, **keys):
    env = SyncVectorEnv([lambda: Doors(where, **keys)] * 4, autoreset_mode=AutoresetMode[mode])
    return gymnasium.vector.VectorWrapper(env) if is_opaque else env


def masked(algorithm="ppo", **keys):
    return small(algorithm, **{"environment": Doors, "action_mask": True, **keys})


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiDiscrete([2, 2, 3]), [0, 1, 1, 1, 0, 0, 1]),
        (spaces.MultiDiscrete([2, 2, 3]), np.float32([[0, 1, 1, 1, 0, 0, 1]])),
        (spaces.MultiDiscrete([2, 2, 3]), (np.int8([0, 1]), [True, True], (0, 0, 1))),
        (MIXED, {"c": ([1, 1], [0, 0, 1]), "a": [False, True]}),
        (MIXED, {"a": [0, 1], "b": None, "c": np.array([1, 1, 0, 0, 1], bool)}),
        (MIXED, (0, 1, 1, 1, 0, 0, 1)),
        (spaces.Tuple(MIXED.values()), ([0, 1], None, [[1, 1], [0, 0, 1]])),
        (spaces.Tuple(MIXED.values()), ([0, 1], [1, 1, 0, 0, 1])),
    ],
)
def test_masks_as_people_write_them(space, mask):
    assert_same(MaskForm(space).flat(mask), np.array([0, 1, 1, 1, 0, 0, 1], bool))


@pytest.mark.parametrize(
    ("mask", "said"),
    [
        ([[1, 1, 1], [1, 1]], "as arrays of [2, 3]"),
        ([1, 1, 0, 0, 0], "nothing in one of"),
        ("11111", "5 values"),
    ],
)
def test_a_mask_that_does_not_fit_each_choice(mask, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        MaskForm(spaces.MultiDiscrete([2, 3])).flat(mask)


@pytest.mark.parametrize("heads", [(), [Beta]])
def test_the_forms_agree_and_no_logit_outweighs_the_mask(heads):
    layout, rng = ActionLayout(MIXED, own_heads=heads), np.random.default_rng(0)
    scores = rng.normal(size=(50, layout.score_size)).astype(np.float32)
    mask = np.tile(np.array([0, 1, 1, 1, 0, 1, 1], bool), (50, 1))
    scores[:, 0] = 1e20
    expected = layout.masked(scores, mask)
    assert_same(layout.masked_in_graph(tf.constant(scores), tf.constant(mask)).numpy(), expected)
    inputs = [keras.Input((layout.score_size,)), keras.Input((7,))]
    assert_same(
        keras.Model(inputs, layout.masked_as_layers(*inputs))([scores, mask]).numpy(), expected
    )
    actions = layout.choose(expected, layout.draw_noise(rng, 50, 1.0))
    assert set(actions[:, 0]) == {1} and set(actions[:, -1]) == {1, 2}


def test_the_update_sees_only_the_allowed_options_and_its_gradients_are_finite():
    layout, mask = ActionLayout(spaces.Discrete(3)), tf.constant([[True, False, True]])
    scores, other = tf.Variable([[0.3, 50.0, -0.4]]), tf.constant([[0.1, -9.0, 0.2]])

    def figures(heads, own, rival, action):
        own, rival = (ActionDistribution(heads, x, tf.zeros(0)) for x in (own, rival))
        return tf.concat([own.log_prob(tf.constant([[action]])), own.entropy(), rival.kl(own)], 0)

    with tf.GradientTape() as tape:
        found = figures(
            layout.heads, *(layout.masked_in_graph(x, mask) for x in (scores, other)), 2.0
        )
    expected = figures(ActionLayout(spaces.Discrete(2)).heads, scores[:, ::2], other[:, ::2], 1.0)
    np.testing.assert_allclose(found, expected, atol=1e-6)
    slopes = tape.gradient(found, scores).numpy()
    assert np.isfinite(slopes).all() and slopes[0, 1] == 0 and slopes[0, 0]


@pytest.mark.parametrize("algorithm", ["ppo", long("trpo"), long("ppo_lagrangian")])
def test_each_agent_learns_the_best_allowed_door_from_the_masked_distribution(algorithm):
    keys = {"rollout": 256, "batchsize": 256, "total_steps": 2560, "gamma": 0}
    keys |= {"max_kl": 0.1} if algorithm == "trpo" else {"adam_actor_alpha": 0.05}
    agent = masked(algorithm, **keys)
    logs = agent.learn().history
    assert 0.5 < logs["entropy"][0] < np.log(2) + 1e-6  # two of the four doors
    assert algorithm == "trpo" or max(logs["kl"]) < 1e-6  # of one step, before it is taken
    masks = ([1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 1])
    assert [agent.act([0], mask=mask) for mask in masks] == [2, 3, 4]


@pytest.mark.parametrize(
    "keys",
    [
        {"env_kwargs": {"where": "observation"}},
        {"env_kwargs": {"where": "method"}},
        {"env_kwargs": {"where": "legal"}, "action_mask": "legal"},
        {"env_kwargs": {"where": "legal"}, "action_mask": unlocked, "workers": 2},
        {"action_mask": "tests.errands:unlocked", "random_start_actions": 2, "clip_eplength": 2},
        *({"environment": lambda mode=mode: vector(mode.name)} for mode in AutoresetMode),
        {"environment": lambda: vector("NEXT_STEP", "observation", is_opaque=True)},
        {"environment": lambda: vector("SAME_STEP", "method")},
        {"environment": lambda: vector("DISABLED", "legal"), "action_mask": unlocked},
        {"environment": CompiledDoors, "random_start_actions": 2, "frame_stack": 2},
    ],
)
def test_all_that_acts_obeys_it_wherever_it_comes_from(eager, keys):
    agent = masked("ppo_lagrangian", eval_interval=32, eval_episodes=3, **keys)
    assert agent.learn().history["eval_return"][-1] > 0
    mask, action = agent.transitions.mask, agent.transitions.action.astype(int)
    assert np.take_along_axis(mask, action, 2).all() and not mask.all(axis=2).any()
    assert len(np.unique(mask.reshape(-1, 4), axis=0)) > 2  # it is not the environment's one array


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda mask: mask[:3], "must have 4 values"),
        (lambda mask: 2 * mask, "only 0 and 1"),
        (lambda mask: np.where(mask, 1, np.nan), "only 0 and 1"),
        (lambda mask: None, "There is no action mask"),
        (lambda mask: 0 * mask, "allows nothing"),
    ],
)
def test_a_bad_mask_stops_the_run_and_poisons_no_model(eager, tmp_path, spoil, said):
    agent = masked(
        run_dir=tmp_path,
        env_kwargs={"spoil": spoil},
        normalize_observations=False,
        normalize_rewards=False,
    )
    with pytest.raises(RunError, match=f"Environment 0 failed at step 3: .*{said}"):
        agent.learn()
    assert load_policy(tmp_path)([0], mask=[0, 0, 1, 0]) == 3


def test_a_bad_mask_of_a_vector_or_a_compiled_environment_names_the_copy(eager):
    with pytest.raises(RunError, match=r"Environment 0 failed at step 9: .*allows nothing"):
        rollout(masked(environment=vector("SAME_STEP", spoil=lambda mask: 0 * mask)))
    with pytest.raises(RunError, match=r"Environment 0 failed at step 1: .*only 0 and 1"):
        rollout(masked(environment=CompiledDoors(factor=2)))
    with pytest.raises(RunError, match=r"Environment 0 failed at step 1: .*allows nothing"):
        rollout(masked(environment=CompiledDoors(factor=0)))


@pytest.mark.parametrize(
    ("algorithm", "keys", "said"),
    [
        (
            "ddpg",
            {"action_mask": True},
            "DDPG has no action_mask. PPO, TRPO, DQN, CPO and PPO-Lagrangian",
        ),
        (
            "lbpo",
            {"memory": "gru"},
            "LBPO has no memory. PPO, TRPO, CPO and PPO-Lagrangian have it",
        ),
        ("ppo", {"action_mask": True}, "needs Discrete, MultiDiscrete or MultiBinary actions"),
    ],
)
def test_what_cannot_work_is_refused(algorithm, keys, said):
    with pytest.raises(UsageError, match=said):
        small(algorithm, **keys)


@pytest.mark.parametrize("where", ["info", "observation", "method"])
def test_a_mask_on_offer_is_pointed_out_and_the_check_obeys_it(where, caplog, capsys):
    small(environment=lambda: Doors(where)).call_envs("time")
    assert len(caplog.messages) == 1
    caplog.clear()
    agent = small(environment=(env := Doors(where)))
    assert not hasattr(env, "time")  # an object is not reset for this
    agent.call_envs("time")
    assert len(caplog.messages) == 1 and "set action_mask=True" in caplog.text
    flags = ["--env=tests.errands:Doors", f"--env-arg=where={where}", "--steps=50"]
    assert check.main(flags) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "set action_mask=True" in said and "locked" not in said and "resume is exact" in said


def test_a_resume_is_exact_and_the_saved_policy_insists_on_its_mask(eager, tmp_path, capsys):
    keys = {"environment": "tests.errands:Doors", "random_start_actions": 1}
    (whole := masked(total_steps=48, **keys)).learn()
    masked(run_dir=tmp_path, **keys).learn()
    (resumed := PPOAgent.resume(tmp_path, {"total_steps": 48}, quiet=True)).learn()
    assert_same(resumed.get_weights(), whole.get_weights())
    for act in (policy := load_policy(tmp_path), whole.act, whole.action_distribution):
        with pytest.raises(UsageError, match="trained with an action mask"):
            act([0])
    assert policy.predict([[0]] * 4, mask=np.eye(4)).tolist() == [1, 2, 3, 4]
    assert policy.sample([0], np.random.default_rng(0), mask=[0, 1, 0, 0]) == 2
    assert whole.action_distribution([0], [0, 1, 0, 0]).probs_parameter()[1] == 1

    assert evaluate.main([str(tmp_path), "--json", "--stochastic"]) == 0
    score = json.loads(capsys.readouterr().out)["mean_return"]
    assert evaluate_policy(policy, Doors(), stochastic=True).mean_return == score
    assert evaluate_policy(lambda _, mask: mask.argmax() + 1, Doors).mean_return > 3
    with pytest.raises(UsageError, match="is forbidden by the mask"):
        evaluate_policy(lambda _: 1, whole)


@pytest.mark.parametrize(
    ("where", "names"),
    [("info", ["observation", "action_mask"]), ("observation", ["action_mask", "time"])],
)
def test_policy_h5_and_an_export_take_the_mask_once(tmp_path, where, names):
    agent = seasoned(environment=lambda: Doors(where), action_mask=True)
    folder, masks = agent.save_model(tmp_path), np.eye(4, dtype=np.float32)
    batch = dict.fromkeys(names, np.ones((4, 1), np.float32)) | {"action_mask": masks}
    shipped = keras.models.load_model(folder / "policy.h5", compile=False)
    assert np.argmax(shipped(batch), axis=1).tolist() == [0, 1, 2, 3]
    assert export_policy(folder, "onnx", tmp_path / "policy.onnx") < 1e-5
    about = json.loads((tmp_path / "policy.onnx.json").read_text())
    assert [each["name"] for each in about["inputs"]] == names
    if where == "observation":
        assert load_policy(folder)({"time": [0], "action_mask": masks[2]}) == 3


def test_predict_takes_a_batch_of_masks_as_vector_environments_give_it():
    seen, masks = np.zeros((4, 2)), ([1, 0, 1, 0], [0, 1, 0, 1], [0, 1, 1, 0], [1, 0, 0, 1])
    policy = seasoned(spaces=(BOX, spaces.MultiDiscrete([2, 2]))).policy()
    assert policy.predict(seen, mask=masks).tolist() == [[0, 0], [1, 1], [1, 0], [0, 1]]
    with pytest.raises(UsageError, match="3 observations need 3 masks"):
        policy.predict(seen[:3], mask=masks)
    policy = seasoned(spaces=(BOX, spaces.Dict(a=spaces.Discrete(4), b=BOX))).policy()
    assert policy.predict(seen, mask={"a": np.eye(4)})["a"].tolist() == [0, 1, 2, 3]

    policy, envs, ends = masked().policy(), vector("NEXT_STEP"), 0
    observations, info = envs.reset(seed=0)
    for _ in range(12):  # a last observation's mask is empty
        observations, _, ended, _, info = envs.step(
            policy.predict(observations, mask=info["action_mask"])
        )
        ends += ended.sum()
    assert ends >= 8
