import json

import numpy as np
import pytest

import agents
from agents import off_policy, record
from agents.cli.train import main
from agents.errors import UsageError
from agents.imitation import cloning, fitting
from agents.imitation.cloning import CLONE_STD
from agents.results import compare, read_runs
from tests.imitation.tasks import Cue, Homing, Recall, Signs, go_home, read_lamp
from tests.small import flat, long, rollout, rows_without_times, small

HOMING = {"environment": Homing, "hidden_sizes": (16,), "demonstration_steps": 1200}
HOMING |= {"normalize_observations": True, "demonstrations": go_home}
SIGNS = {"environment": Signs, "action_mask": True, "demonstration_steps": 600}
SIGNS |= {"hidden_sizes": (16,), "demonstrations": read_lamp}
TASK, RULE = "tests.imitation.tasks:Homing", "tests.imitation.tasks:go_home"


@pytest.fixture(autouse=True)
def short_fits(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_ROUNDS", 8)
    monkeypatch.setattr(cloning, "ROUNDS", 1)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("shown") / "homing.npz"
    assert record.main([RULE, "--env", TASK, "--episodes", "60", "--out", str(path)]) == 0
    return path


def value_error(agent):
    """At the start of episodes of the rule, as a share of their discounted return."""
    env, found, expected = Homing(), [], []
    for seed in range(20):
        observation = env.reset(seed=seed)[0]
        found.append(agent.value(observation))
        expected.append(0.0)
        for time in range(20):
            observation, reward = env.step(go_home(observation))[:2]
            expected[-1] += 0.99**time * reward
    return np.abs(np.subtract(found, expected)).mean() / np.abs(expected).mean()


@pytest.mark.parametrize("algorithm", ["ppo", "lbpo", "td3", "sac"])
def test_the_clone_and_its_critic_are_ready_before_the_first_step(algorithm, file):
    agent = small(algorithm, **HOMING | {"demonstrations": file})
    scores = agent.demonstration_scores
    assert agent.step == 0 and scores["recorded_episodes"] == 60
    rule = agents.evaluate_policy(go_home, env=Homing).mean_return
    assert agents.evaluate_policy(agent).mean_return == pytest.approx(rule, rel=0.15)
    assert value_error(agent) < 0.35

    # Neither uniform, nor as wide as a new policy's, nor without exploration.
    batch, _ = rollout(agent)
    clean = [agent.act(x)[0] / 2 for x in batch.observation[0][:, 0]]
    assert 0.05 < np.std(batch.action[:, 0, 0] - clean) < 1.6 * CLONE_STD

    before = agent.normalizer.features.state()
    agent.normalizer.update_observations(batch.observation)
    assert all(np.array_equal(x, agent.normalizer.features.state()[k]) for k, x in before.items())


def test_a_controller_is_asked_again_where_the_clone_goes():
    asked = []

    def rule(observation):
        asked.append(observation.copy())
        return go_home(observation)

    agent = small(**HOMING | {"demonstrations": rule, "eval_episodes": 3})
    assert len(asked) == 1200 + 3 * 20
    late = [
        np.abs([x[0] - 1000 for x in part if x[1] > 15]) for part in (asked[:600], asked[600:1200])
    ]
    assert late[0].max() < 0.01 and late[1].mean() > 0.1  # the rule alone never strays
    scores = agent.demonstration_scores
    assert scores["clone"] == pytest.approx(scores["source"], rel=0.1)


def test_a_file_without_rewards_still_gives_a_critic(file, tmp_path):
    np.savez(tmp_path / "x.npz", **{k: x for k, x in np.load(file).items() if k != "rewards"})
    agent = small(**HOMING | {"demonstrations": tmp_path / "x.npz", "log_std_init": -4})
    assert agent.demonstration_scores["source"] is None and value_error(agent) < 0.35
    assert agent.log_std_stateless.numpy().tolist() == [-4]


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_masks_images_and_dicts(algorithm, monkeypatch):
    monkeypatch.setattr(fitting, "ROUND_STEPS", 15)  # convolutions are slow
    agent = small(algorithm, **SIGNS)
    assert agent.demonstration_scores["clone"] == agent.demonstration_scores["source"] == 5
    if algorithm == "ppo":
        observation, info = Signs().reset(seed=0)
        chances = agent.action_distribution(observation, info["action_mask"]).probs_parameter()
        assert 0.01 < np.sort(np.ravel(chances))[1] < 0.2 and np.min(chances) == 0
    agent.learn(total_steps=160)
    assert agent.demonstration_scores["trained"] == 5


@pytest.mark.parametrize("keys", [{"memory": "gru", "memory_size": 8}, {"frame_stack": 4}])
@pytest.mark.long
def test_a_controller_that_remembers(keys):
    cfg = {"environment": Cue, "demonstrations": Recall(), "demonstration_steps": 600}
    agent = small(**cfg, **keys, hidden_sizes=(16,), eval_episodes=30)
    assert agent.demonstration_scores["clone"] == 1


def test_replay_keeps_the_demonstrations_and_a_resume_needs_no_file(file, tmp_path):
    copy = tmp_path / "copy.npz"
    copy.write_bytes(file.read_bytes())
    keys = HOMING | {"demonstrations": copy, "buffer_size": 32, "prioritized_replay": True}
    keys |= {"environment": TASK, "n_step": 2, "total_steps": 96}
    whole, part = (small("ddpg", tmp_path / name, **keys) for name in "ab")
    seen, improve = [], whole.improve
    whole.improve = lambda sample, *rest: seen.append(sample) or improve(sample, *rest)
    whole.learn()
    part.learn(total_steps=48)
    copy.unlink()
    resumed = agents.DDPGAgent.resume(tmp_path / "b", {"total_steps": 96}, quiet=True)
    resumed.learn()
    np.testing.assert_array_equal(flat(resumed.weights), flat(whole.weights))
    assert rows_without_times(tmp_path / "a") == rows_without_times(tmp_path / "b")
    assert rows_without_times(tmp_path / "a")[-1]["replay_size"] == str(1200 + 32)
    assert np.isin(seen[-1].action[:, -2:], np.load(file)["actions"] / 2).all()
    assert not np.isin(seen[-1].action[:, :-2], np.load(file)["actions"] / 2).any()
    assert resumed.demonstration_scores == whole.demonstration_scores


@pytest.mark.long
def test_the_pull_holds_an_actor_to_its_clone(file):
    drift = []
    for factor in (0, 10):
        keys = {"demonstrations": file, "imitation_factor": factor, "adam_actor_alpha": 3e-3}
        agent = small("ddpg", **HOMING | keys, block_steps=50, transitions_per_step=1)
        before, weights = agent.policy(), [flat(x.weights) for x in (agent.actor, agent.critic)]
        agent.learn(total_steps=50)  # the warm-up
        assert (flat(agent.actor.weights) == weights[0]).all()
        assert (flat(agent.critic.weights) != weights[1]).any()
        agent.learn(total_steps=400)
        drift.append(
            np.mean([abs(agent.act(x) - before(x)) for x in np.load(file)["observations"][:60]])
        )
    assert drift[1] < drift[0] / 3


def test_the_command_clones_and_stops_and_the_run_can_go_on(tmp_path, capsys):
    run, keys = tmp_path / "run", ["--set=total_steps=0", "--set=demonstration_steps=600"]
    assert (
        main("ppo", ["--env", TASK, f"--set=demonstrations={RULE}", *keys, f"--run-dir={run}"]) == 0
    )
    assert "the source scores -" in capsys.readouterr().out
    assert {x.name for x in (run / "models").iterdir()} == {"0", "last"}
    scores = json.loads((run / "demonstrations.json").read_text())
    assert scores["clone"] == pytest.approx(scores["source"], rel=0.2) and "trained" not in scores

    more = ["--set=total_steps=1024", "--set=keep_models=1", "--quiet"]
    assert main("ppo", [f"--resume={run}", *more]) == 0
    assert "the trained policy scores" in capsys.readouterr().out
    assert agents.PPOAgent.load(run / "models/0").config.demonstrations is None

    pupil = small(
        "trpo", **HOMING | {"demonstrations": run / "models/0", "demonstration_steps": 600}
    )
    assert pupil.demonstration_scores["source"] == pytest.approx(scores["clone"])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"demonstrations": 3}, "demonstrations must be a controller"),
        ({"demonstrations": "nowhere.npz"}, "nowhere.npz, which does not exist"),
        ({"demonstrations": "tests.imitation.tasks:go_hom"}, "Did you mean 'go_home'"),
        (
            {"demonstrations": lambda _: [3.0]},
            "step 1 of the controller's episode 0.*not in the action space",
        ),
        ({"demonstrations": None, "total_steps": 0}, "or 0 with demonstrations"),
        (SIGNS | {"demonstrations": lambda _: 1}, "forbidden by the mask"),
    ],
)
def test_a_source_that_cannot_work_is_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        small(**HOMING | keys)


def test_a_run_from_elsewhere_does_not_choose_the_controller(tmp_path):
    small(run_dir=tmp_path).learn()
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"demonstrations": "os:abort"}))
    with pytest.raises(UsageError, match=r"os:abort.*have not trained with"):
        agents.PPOAgent.resume(tmp_path)


def test_whole_episodes_are_held_out_and_few_give_their_ends():
    ended = np.arange(60) % 3 == 2
    assert np.flatnonzero(fitting.held_out(ended)).tolist() == [12, 13, 14, 42, 43, 44]
    assert np.flatnonzero(fitting.held_out(np.arange(40) % 20 == 19)).tolist() == [18, 19, 38, 39]


def test_one_object_serves_for_all_and_a_controllers_state_does_not_tell_seeds_apart(tmp_path):
    class Counted:
        calls = 0

        def __call__(self, observation):
            self.calls += 1
            return go_home(observation)

    for seed in range(2):
        keys = {"environment": Homing(), "demonstrations": Counted(), "eval_episodes": 2}
        agent = small(
            "ppo", tmp_path / str(seed), **HOMING | keys, seed=seed, total_steps=16 + 16 * seed
        )
        agent.learn()
        assert "trained" in agent.demonstration_scores
        agent.config.demonstrations.calls += seed
        agent.learn(total_steps=48)
    assert len(compare(read_runs(tmp_path))) == 1


@pytest.mark.parametrize("algorithm", ["td3", long("sac")])
def test_the_clone_trails_the_actor(algorithm, file, monkeypatch):
    monkeypatch.setattr(off_policy, "CLONE_TRAIL", 0.1)
    agent = small(algorithm, **HOMING | {"demonstrations": file})
    first = flat(agent.clone.weights)
    agent.learn(total_steps=96)
    trailed, moved = (flat(x.weights) - first for x in (agent.clone, agent.actor))
    assert 0 < trailed @ moved < moved @ moved


def test_demonstrations_change_only_the_defaults_that_were_not_given(file, tmp_path):
    keys = HOMING | {"environment": TASK, "demonstrations": file, "total_steps": 0}
    small("sac", tmp_path / "run", **keys, n_step=1).learn()
    config = agents.SACAgent.load(tmp_path / "run", {"log_dir": None}).config
    assert (config.n_step, config.critic_layer_norm) == (1, True)
    assert small("sac", **keys, center_entropy=False).config.center_entropy is False
    assert config.center_entropy and not small("sac").config.center_entropy


def test_a_label_leaves_out_the_keys_that_only_one_side_uses(tmp_path):
    for name, rule in (("alone", None), ("cloned", RULE)):
        keys = {"environment": TASK, "demonstrations": rule, "log_std_init": -1, "total_steps": 64}
        small("ppo", tmp_path / name, **HOMING | keys).learn()
    labels = {group.label for group in compare(read_runs(tmp_path))}
    assert labels == {"ppo demonstrations=None", f"ppo demonstrations={RULE}"}
