"""What a run finds out about its task, and what it does with that."""

import json

import gymnasium
import keras
import numpy as np
import pytest

import agents
from agents.cli.train import main
from agents.config import LinearSchedule
from agents.config.defaults import Glimpse
from agents.errors import RunError
from agents.training.facts import TaskFacts
from agents.training.inspection import inspect_run
from tests.probes import Counting, Drift
from tests.small import assert_same, flat, on_own_schedules, small, small_cfg


class Scripted(Counting):
    """`script(time, rng)` gives the reward, terminated and truncated. A reading has a lag."""

    def __init__(self, script, lag=1.0):
        super().__init__()
        self.script, self.kept = script, 1 - 1 / lag

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.np_random.normal()
        return np.float32([self.level, 7]), {}

    def step(self, action):
        self.time += 1
        self.level = self.kept * self.level + (1 - self.kept**2) ** 0.5 * self.np_random.normal()
        return np.float32([self.level, 7]), *self.script(self.time, self.np_random), {}


class OnePlant(Drift):
    """Every copy is wired to the same plant."""

    place = property(lambda _: OnePlant.state, lambda _, value: setattr(OnePlant, "state", value))


class Licensed(Drift):
    running = 0

    def __init__(self):
        if Licensed.running:
            raise OSError("the licence is in use")
        Licensed.running += 1

    def close(self):
        Licensed.running -= 1


class Moody(Counting):
    """Each copy has episodes of another length, whatever its seed."""

    def __init__(self):
        super().__init__(int(np.random.default_rng().integers(21, 100)), "truncated")


class Stop(keras.callbacks.Callback):
    def __init__(self, step=0):
        super().__init__()
        self.step = step

    def on_epoch_end(self, *_):
        self.model.stop_training = self.model.step >= self.step


def inspected(environment, **keys):
    cfg = {"environment": environment, "total_steps": 100_000, **keys}
    return inspect_run(agents.PPOAgent, agents.PPOAgent.Config.from_dict(cfg), cfg)


def glimpse(environment, **keys):
    config, setup, *_ = inspected(environment, num_envs=1, **keys)
    return TaskFacts(config, setup, None).glimpse


def fails(_, rng):
    trips = rng.random() < 0.2
    return -30.0 if trips else -0.5, trips, False


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (lambda t, _: (1, False, t == 40), Glimpse(40)),
        (lambda t, _: (1, t == 40, False), Glimpse(40)),
        (lambda t, _: (t == 40, t == 40, False), Glimpse(40, is_late=True)),
        (lambda t, _: (1, False, False), Glimpse(3000)),
        (lambda t, rng: (1, rng.random() < 0.1, False), Glimpse(ends_early=True)),
        (lambda t, rng: (-1, rng.random() < 0.1, t == 12), Glimpse(12, ends_early=True)),
        (fails, Glimpse(ends_early=True, patience=60)),
    ],
)
def test_random_play_shows_how_episodes_go(script, expected):
    seen = glimpse(lambda: Scripted(script))
    assert vars(seen) == vars(expected) | {
        "response": pytest.approx(1, abs=0.15),
        "has_inertia": False,
    }


def test_it_shows_how_slowly_the_readings_change():
    seen = glimpse(lambda: Scripted(lambda *_: (0, False, False), lag=20))
    assert seen.response == pytest.approx(20, rel=0.3) and seen.has_inertia


def test_a_declared_limit_counts_where_random_play_never_reaches_it():
    def pole(limit):
        return gymnasium.wrappers.TimeLimit(gymnasium.make("CartPole-v1").unwrapped, limit)

    assert inspected("CartPole-v1").config.gamma == 0.99
    assert inspected(lambda: pole(2000)).config.gamma == 0.995
    assert inspected(lambda: pole(10**6), clip_eplength=1500).config.gamma == 0.995


@pytest.mark.parametrize(
    ("environment", "copies"),
    [(Drift, 8), (OnePlant, 1), (Licensed, 1), ("tests.probes:Unseeded", 1), (Drift(), 1)],
)
def test_only_environments_that_leave_each_other_alone_get_copies(environment, copies):
    found = inspected(environment)
    assert found.config.num_envs == found.setup.num_envs == copies


def test_only_a_rollout_that_was_given_is_said_to_be_raised(caplog):
    assert inspected(Drift, num_envs=3).config.rollout == 513 and not caplog.text
    assert inspected(Drift, num_envs=3, rollout=10).config.rollout == 12
    assert "rollout is raised to 12" in caplog.text


def test_nothing_is_played_that_no_rule_asks_for_or_beside_a_policy_that_is_brought():
    steps = []

    def make():
        return Scripted(lambda *_: (steps.append(1) or 0, False, False))

    inspected(make, gamma=0.9, gae_lambda=1, rollout=512, num_envs=2, exploration_repeat=1)
    inspected(make, demonstrations="shown.npz")
    assert not steps
    inspected(make, total_steps=10_000, num_envs=1)
    assert len(steps) == 300


def test_a_fault_is_left_for_training_to_report_with_its_step(eager):
    def make():
        return Scripted(lambda t, _: (np.nan if t == 5 else 0, False, False))

    agent = small(environment=make, total_steps=10_000)
    with pytest.raises(RunError, match=r"step 5 .* reward is nan"):
        agent.learn()


def test_the_choices_are_printed_recorded_and_kept_by_a_resume(eager, tmp_path, capsys):
    cfg = small_cfg(environment="tests.probes:Counting", env_kwargs={"length": 40})
    agent = agents.PPOAgent(cfg | {"total_steps": 10_000}, run_dir=tmp_path)
    agent.learn(total_steps=16)
    said = capsys.readouterr().err
    assert "From the task: gamma=0.975" in said and "rollout=" not in said
    assert json.loads((tmp_path / "config.json").read_text())["gamma"] == 0.975
    resumed = agents.PPOAgent.resume(tmp_path, {"total_steps": 32})
    assert resumed.config.gamma == 0.975 and not resumed.choices.values


@pytest.mark.parametrize("algorithm", ["ppo", "trpo", "sac", "td3", "ddpg", "dqn"])
def test_falling_rates_and_held_noise_resume_to_the_bit(eager, algorithm, tmp_path):
    kind, cfg = agents.agent_class(algorithm), on_own_schedules(algorithm, total_steps=80)
    cfg |= {"exploration_repeat": 5, "num_envs": 2}
    (whole := kind(cfg, quiet=True)).learn()
    kind(cfg, run_dir=tmp_path, quiet=True).learn(Stop(48))
    resumed = kind.resume(tmp_path, {"workers": 2 if algorithm == "ppo" else 0}, quiet=True)
    assert resumed.step == 48
    resumed.learn()
    assert_same(resumed.get_weights(), whole.get_weights())


def test_a_new_learning_rate_replaces_the_rates_that_a_run_recorded(eager, tmp_path):
    small(run_dir=tmp_path, learning_rate=0.01, adam_critic_alpha=0.5).learn()
    for rate, expected in ((0.01, (0.01, 0.5)), (0.02, (0.02, 0.02))):
        config = agents.PPOAgent.resume(tmp_path, {"learning_rate": rate}).config
        assert (config.adam_actor_alpha, config.adam_critic_alpha) == expected


def test_a_length_that_is_given_to_learn_counts_as_one_in_the_config(eager):
    cfg = {"environment": "CartPole-v1", "log_dir": None, "epochs": 1, "hidden_sizes": (4,)}
    planned = agents.PPOAgent(cfg | {"total_steps": 20_000}, quiet=True)
    told = agents.PPOAgent(cfg, quiet=True)

    planned.learn(Stop()), told.learn(Stop(), total_steps=20_000)
    assert told.config == planned.config and told.step == 512
    assert flat(told.weights).tolist() == flat(planned.weights).tolist()


@pytest.mark.parametrize(("algorithm", "plan"), [("ppo", None), ("trpo", 16), ("dqn", None)])
def test_pieces_of_a_run_without_a_known_end_go_on_learning(eager, algorithm, plan):
    cfg = on_own_schedules(algorithm, total_steps=plan)
    if plan is None:
        del cfg["total_steps"]
    agent = agents.agent_class(algorithm)(cfg, quiet=True)
    name = agent.config.policy_rate
    falling = getattr(agent.config, name)
    for _ in range(2):
        agent.learn(total_steps=agent.step + 16)
    assert isinstance(falling, LinearSchedule)
    assert getattr(agent.config, name) == falling.initial / 2


def test_a_loaded_model_brings_its_own_networks_and_discount(eager, tmp_path):
    saved = small("sac", critic_layer_norm=True, gamma=0.9, hidden_sizes=(3, 7))
    cfg = small_cfg("sac", model_load_path_prefix=saved.save_model(tmp_path))
    del cfg["hidden_sizes"]
    loaded = agents.SACAgent(cfg)
    assert loaded.config.gamma == 0.9
    assert flat(loaded.critic.weights).tolist() == flat(saved.critic.weights).tolist()


@pytest.mark.long
def test_the_seeds_of_a_group_get_the_same_choices_also_later(tmp_path):
    keys = ["total_steps=10000", "rollout=5000", "batchsize=5000", "epochs=1", "save_models=False"]
    first = ["--env", f"{__name__}:Moody", *(f"--set={key}" for key in keys), "--quiet"]
    assert main("ppo", [*first, "--seeds=0-1", "--run-dir", str(tmp_path)]) == 0
    assert main("ppo", ["--seeds=2", "--resume", str(tmp_path), "--quiet"]) == 0
    configs = [json.loads(file.read_text()) for file in tmp_path.glob("seed-*/config.json")]
    assert len(configs) == 3 and len({config["gamma"] for config in configs}) == 1
