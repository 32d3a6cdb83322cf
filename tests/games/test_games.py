"""Games as a user meets them: training, resuming, scoring, shipping and bad input."""

import json
import sys

import numpy as np
import pytest

import agents
from agents import check, evaluate
from agents.errors import UsageError
from agents.runs.recall import saved_environment
from tests.games.games import Nim, greedy, perfect, player
from tests.shipping import python_without
from tests.small import assert_same, long, rows_without_times, small

NIM = "tests.games.games:Nim"
LEARNING = {"rollout": 512, "batchsize": 128, "epochs": 4, "learning_rate": 5e-3, "num_envs": 16}
LEARNING |= {"hidden_sizes": (16,), "total_steps": 12_288}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nim") / "run"
    with player(run_dir=folder, eval_interval=2048, **LEARNING) as agent:
        return folder, agent.learn().history


def assert_perfect(policy):
    game = Nim()
    for game.stones in (2, 4, 5, 7, 8):
        for seat in "ab"[: 1 + (game.stones < 8)]:
            assert policy(game.observe(seat)) == perfect(game.observe(seat))


def test_self_play_finds_the_perfect_game(trained):
    folder, history = trained
    assert_perfect(agents.load_policy(folder))
    assert_perfect(agents.load_policy(folder / "models" / "best"))
    assert np.mean(history["episode_return"][-6:]) > 0.6
    assert max(filter(None, history["eval_titles"])) > 1
    assert {x["finding"] for x in agents.diagnose_run(folder)} <= {"still_improving"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("algorithm", "keys"),
    [("trpo", {"rollout": 512, "max_kl": 0.05}), ("dqn", {"transitions_per_step": 2})],
)
def test_other_agents_find_it_too(algorithm, keys):
    agent = player(algorithm, hidden_sizes=(16,), batchsize=64, total_steps=12_288, **keys)
    agent.learn()
    assert_perfect(agent.policy())


def test_evaluation_gives_each_seats_wins_draws_and_losses(trained, capsys, tmp_path):
    flags = [str(trained[0]), "--episodes", "40", "--env-arg", "stones=(6,7)", "--opponent"]
    assert evaluate.main([*flags, "tests.games.games:perfect", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["wins"], found["draws"], found["losses"]) == (0.5, 0, 0.5)
    assert [found["seats"][x]["wins"] for x in "ab"] == [0, 1]
    assert found["seats"]["b"]["wins_interval"] == pytest.approx([0.839, 1], abs=1e-3)
    assert evaluate.main([*flags, str(trained[0]), "--video", str(tmp_path / "a.gif")]) == 0
    assert "as b, in 20: 100% (84% to 100%) wins" in capsys.readouterr().out
    assert (tmp_path / "a.gif").stat().st_size
    assert agents.evaluate_policy(perfect, NIM, opponent="random", episodes=50).mean_return > 0.6


def test_it_exports_as_any_policy(trained, tmp_path):
    assert agents.export_policy(trained[0], "c", tmp_path / "policy.c") < 1e-4


CASES = [
    ("ppo", "Nim", {"memory": "gru", "memory_size": 3, "frame_stack": 2, "self_play": 0.6}),
    ("dqn", "Nim", {"n_step": 2, "env_kwargs": {"again": True}}),
    long("trpo", "Shift", {"players": ["late", "early"]}),
    long("sac", "Shift", {"env_kwargs": {"is_box": True}}),
    long("ppo", "Nim", {"players": ["b"], "opponents": "tests.games.games:perfect"}),
    long("ppo", "Nim", {"eval_interval": 32, "eval_episodes": 4}),
]


@pytest.mark.parametrize(("algorithm", "game", "keys"), CASES)
def test_a_resume_with_workers_is_exact(tmp_path, monkeypatch, caplog, algorithm, game, keys):
    monkeypatch.setattr("agents.games.pool._FIRST_GAP", 16)
    monkeypatch.setattr("agents.games.pool.MOST_VERSIONS", 2)
    keys = {"num_envs": 6} | keys
    with player(algorithm, game, tmp_path / "whole", total_steps=400, **keys) as whole:
        whole.learn()
    with player(algorithm, game, tmp_path / "run", total_steps=150, **keys) as first:
        first.learn()
    with type(first).resume(tmp_path / "run", {"total_steps": 400, "workers": 2}, quiet=True) as on:
        on.learn()
    assert "not exact" not in caplog.text
    assert_same(on.get_weights(), whole.get_weights())
    assert rows_without_times(tmp_path / "run") == rows_without_times(tmp_path / "whole")


def test_the_critic_reads_the_state_and_the_policy_does_not(tmp_path):
    agent = player(game="Shift", gamma=0.5, **LEARNING | {"total_steps": 5120})
    history = agent.learn().history
    assert (agent.config.critic_only, agent.config.self_play) == (("state",), 0)
    assert history["explained_variance"][-1] > 0.7  # the secret is most of a return's spread
    policy = agents.load_policy(folder := agent.save_model(tmp_path))
    assert policy.observation_space.shape == (1, 2)
    assert policy(np.float32([[1, 0]])) == 1
    assert agents.export_policy(folder, "onnx", tmp_path / "policy.onnx") < 1e-4
    assert agents.evaluate_policy(folder).outcomes is None
    assert_same(agents.PPOAgent.load(folder).normalizer.moments(), agent.normalizer.moments())


def test_unlike_teams_train_against_each_others_runs(tmp_path):
    keys = {"game": "Shift", "env_kwargs": {"late_sees": 3}}
    with pytest.raises(UsageError, match=r"cannot play both 'always'.* and 'late'"):
        player(**keys)
    folder = str(player(**keys, players="late").save_model(tmp_path))
    agent = player(**keys, players="always, early", opponents={"late": folder})
    assert agent.learn().history["step"][-1] >= 32
    assert agents.evaluate_policy(agent, episodes=2).seats == ["always+early"] * 2
    with pytest.raises(UsageError, match="The opponent in the seat 'early' was trained on"):
        player(**keys, players="always", opponents=folder)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"players": ["c"]}, r"players names the seat 'c'.* \['a', 'b'\]"),
        ({"opponents": {"c": "random"}}, "opponents names the seat 'c'"),
        ({"players": "a", "opponents": greedy}, "In the seat 'b': .* is forbidden by the mask"),
        ({"players": "a", "opponents": "nowhere"}, "nowhere does not exist"),
        ({"players": "a", "self_play": 0.5}, "self_play needs two seats"),
        ({"game": "Shift", "opponents": perfect}, "opponents has no seat"),
        ({"demonstrations": perfect}, "demonstrations does not work with several players"),
        ({"algorithm": "cpo"}, "cost_limit does not work with several players"),
        ({"environment": "CartPole-v1", "players": "a"}, "players is for PettingZoo games"),
    ],
)
def test_bad_input_names_the_seat_or_the_key(keys, words):
    with pytest.raises(UsageError, match=words):
        player(total_steps=128, **keys).learn()


def test_a_run_cannot_name_an_opponent_that_is_not_trusted(tmp_path):
    folder = player(players="a").save_model(tmp_path)
    saved = json.loads((folder / "model.json").read_text())
    for named in ("this:s", {"b": "this:s"}):
        saved["env_keys"]["opponents"] = named
        (folder / "model.json").write_text(json.dumps(saved))
        with pytest.raises(UsageError, match=r"names code .*opponents"):
            saved_environment(folder, {}, {})
    assert "this" not in sys.modules


def test_without_pettingzoo_it_says_what_to_install():
    source = "from agents.check import main; sys.exit(main(sys.argv[1:]))"
    done = python_without(["pettingzoo"], source, "--env", "pettingzoo.classic.tictactoe_v3:env")
    assert done.returncode == 2
    assert "needs the 'pettingzoo' extra" in done.stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("pettingzoo.classic.tictactoe_v3:env", "They compete"),
        ("mpe2.simple_spread_v4:env", "They are trained as a team"),
        ("mpe2.simple_spread_v4:parallel_env", "which critics read"),
    ],
)
def test_check_knows_a_game(capsys, name, words):
    assert check.main(["--env", name, "--steps", "100"]) == 0
    said = capsys.readouterr().out
    assert words in said
    assert "Deterministic, so" in said


def test_a_games_defaults_need_no_key():
    config = small(environment=NIM).config
    assert (config.action_mask, config.self_play, config.num_envs) == (True, 0.3, 32)
    assert config.eval_interval
