import json
import shutil

import numpy as np
import pytest

from agents.evaluate import main
from agents.system.seeding import Stream, derive_seed
from tests.films import times, watch
from tests.probes import Drift
from tests.shipping import episode_return, python_without, seasoned

DRIFT, CLOCK = ["--env", "tests.probes:Drift"], ["--env", "tests.films:Clock"]


@pytest.fixture(scope="module")
def drifter(tmp_path_factory):
    agent = seasoned()
    return agent, agent.save_model(tmp_path_factory.mktemp("drift"))


@pytest.fixture(scope="module")
def counter(tmp_path_factory):
    return seasoned(environment="tests.films:Clock").save_model(tmp_path_factory.mktemp("clock"))


@pytest.fixture
def score(capsys, in_tmp):
    def run(*arguments):
        assert main([*map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def recorded_as(environment, folder, copy):
    shutil.copytree(folder, copy)
    about = json.loads((copy / "model.json").read_text())
    (copy / "model.json").write_text(json.dumps(about | {"environment": environment}))
    return copy


def test_the_score_is_that_of_the_agents_own_episodes(drifter, score):
    agent, folder = drifter
    seeds = [derive_seed(5, Stream.EVALUATION, episode) for episode in range(4)]
    returns = [episode_return(agent.act, Drift(), seed) for seed in seeds]
    result = score(folder, *DRIFT, "--episodes", 4, "--seed", 5)
    assert result["mean_return"] == pytest.approx(np.mean(returns))
    assert result["std_return"] == pytest.approx(np.std(returns))
    assert 0 < result["mean_cost"] < result["mean_length"]


def test_known_episodes_give_known_figures(counter, score, capsys):
    expected = {"episodes": 10, "mean_return": 21, "std_return": 0, "mean_length": 6}
    expected |= {"cut_episodes": 0}
    found = score(counter, *CLOCK)
    assert found.pop("mean_action_change") > 0
    assert found == expected | {"mean_cost": None, "info": {"time": 6}}
    assert main([str(counter), *CLOCK, "--max-steps", "3"]) == 0
    first, change, *rest = capsys.readouterr().out.splitlines()
    assert first == "Return 6.00 ± 0.00, length 3.0, over 10 episodes"
    assert change.startswith("The action changes by")
    assert rest == ["10 were cut short by --max-steps.", "time: 3"]


def test_stochastic_play_differs_and_repeats(drifter, score):
    command = [drifter[1], *DRIFT]
    assert score(*command, "--stochastic") == score(*command, "--stochastic") != score(*command)


def test_json_stands_alone_and_needs_no_tensorflow(drifter):
    script = "from agents.evaluate import main; sys.exit(main())"
    arguments = [drifter[1], "--env", "tests.probes:Tattling", "--json"]
    result = python_without(["tensorflow", "keras"], script, *arguments)
    assert json.loads(result.stdout)["episodes"] == 10
    assert "an environment that prints" in result.stderr


def test_a_model_names_only_an_environment_that_this_user_trained_on(
    counter, score, in_tmp, capsys
):
    assert score(counter)["mean_return"] == 21
    assert main([str(recorded_as("os:getcwd", counter, in_tmp / "foreign"))]) == 2
    assert "name it yourself, with --cfg" in capsys.readouterr().err


def test_a_video_shows_every_episode_and_leaves_the_score_alone(counter, score):
    pytest.importorskip("imageio_ffmpeg")
    command = [counter, *CLOCK, "--episodes", 2]
    assert score(*command, "--video", "clip.mp4") == score(*command)
    assert times(watch("clip.mp4")[0]) == [0, 1, 2, 3, 4, 5, 6] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--env", "CartPole-v1"], "was saved for the observation space"),
        (["--env", "CartPole-v11"], "Did you mean 'CartPole-v1'"),
        (["--env", "tests.probes:Counting", "--video", "clip.gif"], "cannot render"),
        ([*CLOCK, "--video", "clip"], ".mp4 or .gif"),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(counter, in_tmp, capsys, arguments, message):
    assert main([str(counter), *arguments]) == 2
    assert message in capsys.readouterr().err
    assert not list(in_tmp.iterdir())


def test_a_path_without_a_model_is_refused(in_tmp, capsys):
    assert main(["nowhere"]) == 2
    assert "nowhere does not exist" in capsys.readouterr().err
