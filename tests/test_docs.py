import re
import runpy
import shlex
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import keras
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from agents import check, evaluate_policy, load_policy
from agents.cli.train import main as train
from agents.results import read_runs
from tests.callbacks.events import events
from tests.small import long

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def save_examples(page):
    """Save the blocks that start with a file's name. The others become one script."""
    script = ""
    for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
        if named := re.match(r"# (\w+\.py)\n", block):
            Path(named[1]).write_text(block, "utf-8")
        else:
            script += block
    Path("examples.py").write_text(script, "utf-8")
    sys.path.insert(0, str(Path.cwd()))


def run_examples(page):
    save_examples(page)
    return runpy.run_path("examples.py")


@pytest.mark.long
def test_the_example_of_sets_picks_among_more_orders_than_it_trained_on(in_tmp):
    assert run_examples("docs/sets.md")["best"] == 19


@pytest.mark.long
def test_the_example_of_games_beats_random_play(in_tmp):
    names = run_examples("docs/games.md")
    assert not names["game"].agents
    assert evaluate_policy(names["policy"], episodes=100).mean_return > 0.5


def test_the_readmes_example_learns(in_tmp):
    policy = run_examples("README.md")["policy"]
    assert evaluate_policy(policy, "CartPole-v1").mean_return > 100  # 22 at random


@pytest.mark.long
def test_the_examples_of_training_do_what_they_say(in_tmp):
    names = run_examples("docs/training.md")
    history = names["agent"].learn().history
    assert history["optimizer/actor_lr"][::39] == pytest.approx([1e-3, 1e-3 * 32 / 20_000])
    returns = [x for x in history["episode_return"] if x is not None]
    assert returns[-1] > 2 * returns[0]
    assert isinstance(names["agent"].actor.layers[1], keras.layers.LayerNormalization)


def test_the_examples_of_python_do_what_they_say(in_tmp):
    names = run_examples("docs/python.md")
    assert (names["agent"].step, names["loaded"].step) == (4096, 6144)
    assert len(events(names["loaded"].run_dir).Tensors("share_to_the_right")) == 8


def test_the_example_of_a_real_task_evaluates(in_tmp):
    history = run_examples("docs/real_tasks.md")["history"]
    assert history["eval_length"] == ([None] * 7 + [100]) * 2
    assert set(history["episode_length"]) - {None} == {100}


@pytest.mark.long
def test_each_shipped_form_of_a_mask_and_a_memory_plays_the_policys_episode(in_tmp):
    names = run_examples("docs/masks_and_memory.md")
    env, policy, total, ended = names["env"], names["policy"], 0, False
    (observation, info), _ = env.reset(seed=0), policy.reset()
    while not ended:
        observation, reward, *ends, info = env.step(policy(observation, mask=info["action_mask"]))
        total, ended = total + reward, any(ends)
    assert names["returns"] == [total] * 4 and names["observation"] == observation
    np.testing.assert_allclose(names["memory"], policy._carried["memory"], atol=1e-4)


def test_our_side_of_the_idioms_of_stable_baselines3(in_tmp):
    names = run_examples("docs/from_sb3.md")
    assert names["gravities"] == [10] * 4 and names["loaded"].step == 2048
    assert names["actions"][0] == names["action"] == names["agent"].act([1, 0, 0])
    assert {path.name for path in Path("tb").glob("*/*/*/models/*")} == {"2048", "best", "last"}


def test_the_example_of_a_resume_goes_on_in_the_same_folder(in_tmp):
    run_examples("docs/resume.md")
    assert read_runs("run")[0].columns["step"].tolist() == list(range(256, 4097, 256))


@pytest.mark.long
def test_the_example_of_a_safe_start_stays_safe(in_tmp):
    agent = run_examples("docs/safety.md")["agent"]
    assert (agent.ledger.iterations, agent.ledger.violations) == (8, 0)


@pytest.mark.long
def test_a_log_written_by_hand_is_cloned(in_tmp):
    scores = run_examples("docs/demonstrations.md")["agent"].demonstration_scores
    assert scores["clone"] > 0.9 * scores["source"] > 200


@pytest.mark.long
def test_the_tutorial_beats_its_rule_and_exports(in_tmp, capsys):
    """With one seed, and fewer steps."""
    run_examples(page := "docs/tutorial.md")
    text = (
        (ROOT / page)
        .read_text("utf-8")
        .replace(
            "--seeds 0-4 --run-dir logs/from_rule",
            "--set total_steps=4e4 --set demonstration_steps=3e3 --run-dir logs/from_rule/seed-0",
        )
    )
    for module, flags in re.findall(r"^python -m agents\.(\w+) (.*)", text, re.MULTILINE):
        command = (
            partial(train, "ppo") if module == "ppo" else import_module(f"agents.{module}").main
        )
        assert command(shlex.split(flags)) == 0
    assert re.search(r"Difference .*interval \d", capsys.readouterr().out)
    assert Path("dispatch.onnx").is_file()


def run_commands(page, shorter):
    for module, flags in re.findall(
        r"^python -m agents\.(\w+) (.*)", (ROOT / page).read_text("utf-8"), re.MULTILINE
    ):
        flags = shlex.split(flags)
        if module in ("ppo", "cpo"):
            assert train(module, [*flags, "--set", f"total_steps={shorter}"]) == 0
        else:
            assert import_module(f"agents.{module}").main(flags) == 0


@pytest.mark.long
def test_the_way_to_the_device_ends_in_a_c_program(in_tmp, capsys):
    save_examples(page := "docs/real_plant.md")
    run_commands(page, 8000)
    assert "The worst cell is ua=" in capsys.readouterr().out
    Path("main.c").write_text(
        re.search(r"```c\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[1]
    )
    subprocess.run(["cc", "main.c", "policy.c", "-lm"], check=True)
    found = subprocess.check_output("./a.out", input="335 345\n339 345\n", text=True).split()
    policy = load_policy("run")
    expected = [policy({"temperatures": [x, 345]})[0] for x in (335, 339)]
    assert list(map(float, found)) == pytest.approx(expected, abs=0.01)
    assert check.main(["--env", "shop:make"]) == 0 and "resume is exact" in capsys.readouterr().out


@pytest.mark.long
def test_the_way_from_a_csv_ends_in_a_better_policy(in_tmp, capsys):
    run_examples(page := "docs/logs.md")
    run_commands(page, 100_000)
    assert "Verdict: better" in capsys.readouterr().out and Path("policy.c").is_file()


@pytest.mark.long
def test_the_examples_of_environments_check_and_learn(in_tmp, capsys):
    assert (
        run_examples("docs/environment.md")["agent"].rollouts.episodes.recent.returns.mean() > -90
    )
    assert check.main(["--env", "thermostat:Thermostat"]) == 0
    assert "a resume is exact" in capsys.readouterr().out


def test_the_batched_example_plays_the_episodes_of_the_single_one(in_tmp):
    save_examples("docs/environment.md")
    assert (
        train("ppo", ["--env", "rooms:Rooms", "--set", "total_steps=1024", "--run-dir", "r"]) == 0
    )
    batched, single = (evaluate_policy("r", x) for x in ("rooms:Rooms", "thermostat:Thermostat"))
    np.testing.assert_allclose(batched.returns, single.returns, rtol=1e-4)


def test_the_example_of_a_carry_smooths_a_saved_policys_actions(in_tmp):
    save_examples("docs/add_an_algorithm.md")
    agent = import_module("smooth").SmoothPPO({"environment": "Pendulum-v1", "log_dir": None})
    policy = load_policy(folder := agent.save_model("run"))
    first, second = (policy([1, 0, 1]) for _ in range(2))
    assert first != 0 and second == pytest.approx(1.8 * first)
    shipped = keras.models.load_model(folder / "policy.h5", compile=False)
    given = {"observation": np.float32([[1, 0, 1]]), "last_action": np.zeros((1, 1))}
    found = shipped(given | {"last_action": shipped(given)["next_last_action"].numpy()})
    assert found["output"].numpy()[0] == pytest.approx(second, rel=1e-4)


@pytest.mark.long
def test_the_notebook_reaches_its_verdict_in_a_real_kernel(in_tmp):
    notebook = nbformat.read(ROOT / "docs/inventory.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert "PPO is better: +" in "".join(output.get("text", "") for output in outputs)
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 2
    assert Path("shop.onnx").is_file()


def test_the_example_of_a_new_algorithm_learns(in_tmp, monkeypatch):
    page = "docs/add_an_algorithm.md"
    run_examples(page)
    (command,) = re.findall(r"^python (a2c.*)", (ROOT / page).read_text("utf-8"), re.MULTILINE)
    monkeypatch.setattr(sys, "argv", shlex.split(command))
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path("a2c.py", run_name="__main__")
    assert read_runs("logs")[0].final() > 60


@pytest.mark.parametrize("name", ["config", long("agents")])
def test_the_generated_pages_are_current(name):
    made = runpy.run_path(str(ROOT / f"docs/{name}_page.py"))["page"]()
    assert (ROOT / f"docs/{name}.md").read_text("utf-8") == made, f"run docs/{name}_page.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-").lower() for t in titles]
