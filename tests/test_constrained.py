"""What every safe agent owes: no favourite unit of cost, and several costs with a limit each."""

import json

import gymnasium
import keras
import numpy as np
import pytest
import tensorflow as tf

import agents
from agents import check, evaluate
from agents.config import LinearSchedule
from agents.envs import CompiledEnv, CostWrapper, Step
from agents.errors import RunError, UsageError
from agents.jobs.job import closing_lines
from agents.results import compare, read_runs
from agents.results.report import report
from agents.safety.cost_report import cost_figures, cost_lines
from benchmarks.constrained.plants import Pumps
from tests.lever import Lever, columns
from tests.small import flat, rollout, rows_without_times, small, small_cfg
from utils.plot import draw

BEST, LENGTH, LIMITS = 28, Pumps.length, Pumps.limit
SAFE = {
    "lbpo": {"noise_sigma": 0.1, "critic_steps": 20, "max_kl": 0.1},
    "cpo": {"log_std_init": -2.0, "max_kl": 0.1},
    "ppo_lagrangian": {"log_std_init": -2.0, "epochs": 4, "adam_actor_alpha": 3e-3},
}
PUMPS = {
    "environment": "benchmarks.constrained.plants:Pumps",
    "cost_limit": LIMITS,
    "rollout": 2 * LENGTH,
}


class InJoules(gymnasium.Wrapper):
    def step(self, action):
        *rest, info = self.env.step(action)
        return *rest, {"cost": info["cost"] | {"heat": 1000 * info["cost"]["heat"]}}


@pytest.mark.long
@pytest.mark.parametrize("algorithm", SAFE)
def test_two_costs_are_each_kept_and_their_units_do_not_matter(algorithm):
    """One test, so that its agents share a compiled update."""
    keys = PUMPS | SAFE[algorithm] | {"num_envs": 20, "rollout": 40 * LENGTH, "batchsize": 200}
    keys |= {"gae_lambda": 0.5, "adam_critic_alpha": 1e-2}
    keys |= {"multiplier_pid": True} if algorithm == "ppo_lagrangian" else {"cg_iters": 10}

    def learn(iterations, **changes):
        return columns(
            small(algorithm, **keys | changes).learn(total_steps=iterations * 40 * LENGTH)
        )

    logs = learn(140 if algorithm == "ppo_lagrangian" else 70)  # a price takes time to find
    assert logs["episode_return"][-20:].mean() > 0.8 * BEST
    for name, limit in LIMITS.items():
        assert 0.6 * limit < logs[f"episode_cost/{name}"][-20:].mean() < 1.05 * limit

    def assert_same_in_joules(logs, heat, **changes):
        limits = LIMITS | {"heat": 1000 * heat}
        other = learn(len(logs["step"][:25]), env_wrappers=[InJoules], cost_limit=limits, **changes)
        np.testing.assert_allclose(
            other["episode_return"], logs["episode_return"][:25], atol=0.1 * BEST
        )
        late = [x["episode_cost/heat"][3:25].mean() for x in (other, logs)]
        assert late[0] == pytest.approx(1000 * late[1], rel=0.05)

    assert_same_in_joules(logs, LIMITS["heat"])
    if algorithm == "ppo_lagrangian":  # with Adam, and a limit that gives no unit
        adam = {"multiplier_pid": None, "multiplier_alpha": 0.2}
        assert_same_in_joules(learn(6, cost_limit=LIMITS | {"heat": 0}, **adam), 0, **adam)


@pytest.mark.parametrize("algorithm", SAFE)
def test_named_costs_reach_every_output_and_resume_to_the_bit(eager, algorithm, tmp_path, capsys):
    limits = {"wear": LIMITS["wear"], "heat": LinearSchedule(3200, 3200, 1)}
    quiet = (
        {"noise_sigma": 0.01, "fall_back": False} if algorithm == "lbpo" else {"log_std_init": -5}
    )
    quiet |= {"multiplier_pid": True} if algorithm == "ppo_lagrangian" else {}
    cfg = small_cfg(algorithm, **PUMPS | quiet | {"cost_limit": limits, "total_steps": 160})
    kind, pushes = agents.agent_class(algorithm), [[0.1, 0.1], [0.3, 0.3], [0.7, 0], [0.3, 1.5]]

    class Push(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            self.model.actor.weights[-1].assign(pushes[epoch])

    agent = kind(cfg, run_dir=tmp_path / "whole")
    agent.learn([Push()])
    rows = rows_without_times(tmp_path / "whole")
    counts = [[row[f"violations{x}"] for row in rows] for x in ("", "/heat", "/wear")]
    assert ["".join(x) for x in counts] == ["0012", "0011", "0001"]
    assert f"cost heat {float(rows[-1]['episode_cost/heat']):.4g}, wear" in capsys.readouterr().err
    assert (
        "2 of the 4 iterations" in closing_lines(agent)[1] and "wear 1" in closing_lines(agent)[1]
    )
    best = agents.load_policy(tmp_path / "whole/models/best")
    assert best([0.5]) == pytest.approx([0.3, 0.3], abs=0.03)

    (group,) = compare(read_runs(tmp_path / "whole"))
    assert group.cost_limit == LIMITS and group.cost["wear"] == float(rows[-1]["episode_cost/wear"])
    assert all(x in report([group]) for x in ("cost/heat", "(within 3200)", "(over 0.02)"))
    assert [x.get_ylabel() for x in draw([group], "step").axes[1:]] == [
        f"episode_cost/{x} (mean)" for x in LIMITS
    ]

    assert evaluate.main([str(tmp_path / "whole"), "--json", "--episodes=3"]) == 0
    costs = json.loads(capsys.readouterr().out)["costs"]
    assert [(x["limit"], x["share_over"]) for x in costs.values()] == [(3200, 0), (0.02, 1)]

    kind(cfg, run_dir=tmp_path / "part", quiet=True).learn([Push()], total_steps=120)
    resumed = kind.resume(tmp_path / "part", {"total_steps": 160}, quiet=True)
    resumed.learn([Push()])
    assert rows_without_times(tmp_path / "part") == rows
    np.testing.assert_array_equal(flat(resumed.weights), flat(agent.weights))
    assert kind.load(tmp_path / "whole").extras() == pytest.approx(agent.extras())
    with pytest.raises(UsageError, match="critics for heat and wear"):
        kind.resume(tmp_path / "part", {"cost_limit": 3, "environment": Lever})


class CompiledPumps(CompiledEnv):
    observation_space, action_space, max_episode_steps = (
        Pumps().observation_space,
        Pumps.action_space,
        20,
    )

    def reset(self, count, seed):
        return tf.zeros((count, 1))

    def step(self, state, action, seed):
        first, second = tf.unstack(tf.nn.relu(action), axis=1)
        cost = {"wear": 0.001 * (first + second) ** 2, "heat": 1000 * first**2}
        return Step(state, first, first > 9, cost)


@pytest.mark.parametrize(
    "keys",
    [
        {"workers": 2},
        {"environment": CompiledPumps},
        *(
            {
                "environment": lambda x=x: gymnasium.vector.SyncVectorEnv(
                    [Pumps] * 2, autoreset_mode=x
                )
            }
            for x in gymnasium.vector.AutoresetMode
        ),
    ],
)
def test_every_collector_keeps_the_costs_apart(keys):
    agent = small("cpo", **PUMPS | keys | {"rollout": 100})
    batch, _ = rollout(agent)
    first, second = np.clip(batch.action, 0, 1).transpose(2, 0, 1)
    np.testing.assert_allclose(
        batch.cost, np.dstack([1000 * first**2, (first + second) ** 2 / 1000]), rtol=1e-4
    )
    np.testing.assert_allclose(
        agent.rollouts.episodes.finished.costs[0], batch.cost[:20, 0].sum(0), rtol=1e-5
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cost_limit": {"heat": 1}}, "no limit for the cost 'wear'"),
        ({"cost_limit": LIMITS | {"dust": 1}}, "no cost for the limit 'dust'"),
        ({"cost_limit": 5}, "dict of 'heat' and 'wear', but cost_limit is one number"),
        ({"environment": Lever}, "The cost is 0.0, but cost_limit names 'heat' and 'wear'"),
        ({"environment": "Pendulum-v1"}, "no cost for the limit 'heat' and 'wear'"),
        ({"cost_limit": {"heat": -1, "wear": 1}}, r"cost_limit\['heat'\] must be a number >= 0"),
        ({"cost_limit": {}}, "1 to 16 names"),
        ({"cost_limit": 5, "cost_limit.heat": 1}, "names a cost"),
    ],
)
def test_costs_and_limits_that_differ_are_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        small("cpo", **PUMPS | keys)


@pytest.mark.parametrize(
    ("info", "message"),
    [
        (
            {"cost": {"heat": 0, "waer": 0}},
            "no limit for the cost 'waer'.*no cost for the limit 'wear'",
        ),
        ({"cost": 0}, "The cost is 0, but cost_limit names 'heat' and 'wear'"),
        ({"cost": {"heat": 0, "wear": np.nan}}, "cost 'wear' is nan"),
        ({}, "no cost for the limit 'heat' and 'wear'"),
    ],
)
def test_a_cost_that_changes_its_form_stops_the_run(info, message):
    class Fickle(Pumps):
        def step(self, action):
            *rest, own = super().step(action)
            return *rest, info if self.time == 7 else own

    with pytest.raises(RunError, match=f"step 7.*{message}"):
        small("cpo", **PUMPS | {"environment": Fickle}).learn()


def test_wrappers_add_costs_by_name_and_the_check_lists_them(capsys):
    env = CostWrapper(Pumps(), lambda *_: {"heat": 1, "noise": True})
    env.reset()
    assert env.step(np.float32([0.5, 0]))[4]["cost"] == {"heat": 251, "wear": 0.00025, "noise": 1}
    with pytest.raises(UsageError, match="Give both names"):
        CostWrapper(env, lambda *_: 1).step(np.zeros(2))
    assert check.main(["--env", PUMPS["environment"]]) == 0
    assert "wear: Above zero" in capsys.readouterr().out


def test_the_report_on_a_worked_case():
    of = cost_figures(np.array([[1.0, 2, 3, 10]]), 5)
    assert [of[x] for x in ("mean", "worst", "worst_episode", "share_over")] == [4, 10, 3, 0.25]
    assert of["high"] == pytest.approx(4 + 3.182 * np.sqrt(50 / 3 / 4), rel=1e-3)
    assert "too few episodes" in cost_lines("", of)[0]
    never = cost_figures(np.zeros((1, 10)), 5)
    assert never["share_over_high"] == pytest.approx(1 - 0.025**0.1)
    assert "within the limit of 5" in cost_lines("", never)[0]
    assert "over the limit of 5" in cost_lines("", cost_figures(np.array([[9.0, 9.1]]), 5))[0]
