"""The configs that formats before 4 stored."""

import json
import shutil
from pathlib import Path

import pytest

import agents
from agents.cli.train import main
from agents.cli.train import main as train
from agents.config import LinearSchedule
from agents.config.sources import load_config
from agents.config.stored import record, record_keys, source_record
from agents.results import compare, read_runs
from agents.runs.checkpoints import read_latest, save_checkpoint
from agents.runs.recall import resumed_config
from agents.runs.run_folder import read_config
from tests.results.stand_ins import write_run
from tests.small import flat, small, small_cfg

FORMATS = Path(__file__).parents[1] / "formats"


def as_format_3(run, **entries):
    file = Path(run, "config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 3} | entries))


def with_steps(keys):
    """As the presets had their schedules."""
    total = keys.get("total_steps", 1_000_000)
    return {
        name: LinearSchedule(x.initial, x.final, round(x.fraction * total))
        if isinstance(x, LinearSchedule) and x.steps is None
        else x
        for name, x in keys.items()
    }


@pytest.mark.parametrize(
    ("algorithm", "preset"), [("ppo_lagrangian", "point_circle"), ("cpo", "point_circle")]
)
def test_old_and_new_runs_of_a_preset_are_one_group(tmp_path, algorithm, preset):
    cfg, kind = load_config(preset, algorithm), agents.agent_class(algorithm).Config
    new = record(kind.from_dict(cfg)) | {"algorithm": algorithm}
    old = new | record_keys(with_steps(cfg)) | dict.fromkeys(kind.unused, 0.5)
    assert any(old[name] != new[name] for name in cfg)
    source = source_record(preset, with_steps(cfg))
    write_run(tmp_path / "old", [1], **old | {"reseed_interval": 16, "source": source})
    write_run(tmp_path / "new", [2], **new | {"seed": 1, "format_version": 3})
    assert [group.scores for group in compare(read_runs(tmp_path))] == [{0: 1, 1: 2}]
    document = read_config(tmp_path / "old")
    assert document["source"] == source_record(preset, cfg) and not document["reseed_interval"]


def test_an_extended_old_run_learns_and_reports_no_change_in_its_file(eager, in_tmp, caplog):
    rates = {"adam_actor_alpha": LinearSchedule(0.1, 0, 32)}
    cfg = small_cfg(**rates)
    Path("mine.py").write_text(f"from agents.config import LinearSchedule\ncfg = {cfg}")
    assert train("ppo", ["--cfg", "mine.py", "--run-dir", "run"]) == 0
    as_format_3("run")
    agents.PPOAgent.resume("run", rates)
    assert not caplog.text
    agent = agents.PPOAgent.resume("run", {"total_steps": 64}, quiet=True)
    before = flat(agent.actor.weights)
    agent.learn()
    assert (flat(agent.actor.weights) != before).any() and "adam" not in caplog.text


def test_the_planned_steps_of_a_checkpoint_become_the_key(eager, tmp_path):
    small(run_dir=tmp_path).learn()
    state = read_latest(tmp_path)
    notes = json.loads(str(state["progress"]["notes"])) | {"planned_steps": 640}
    state["progress"]["notes"] = json.dumps(notes)
    save_checkpoint(tmp_path, 32, state)
    as_format_3(tmp_path)
    assert agents.PPOAgent.resume(tmp_path).config.run_length == 640


@pytest.mark.parametrize("demonstrations", [None, "shown.npz"])
def test_sac_centred_its_entropy_only_after_cloning(tmp_path, demonstrations):
    write_run(tmp_path, [1], algorithm="sac", demonstrations=demonstrations)
    assert read_config(tmp_path)["center_entropy"] is bool(demonstrations)


@pytest.mark.parametrize(("algorithm", "observations"), [("ddpg", False), ("td3", True)])
def test_a_lone_model_of_format_1_normalises_as_it_did(tmp_path, caplog, algorithm, observations):
    folder = shutil.copytree(FORMATS / "1" / algorithm / "models/last", tmp_path / "model")
    config = agents.Agent.load(folder, {"hidden_sizes": (5,), "log_dir": None}).config
    assert (config.normalize_observations, config.normalize_rewards) == (observations, False)
    assert not caplog.text


@pytest.mark.parametrize("algorithm", ["ppo", "trpo", "sac", "td3", "ddpg", "dqn"])
def test_a_run_of_format_4_keeps_every_key_and_gets_no_new_default(algorithm):
    folder, kind = FORMATS / "4" / algorithm, agents.agent_class(algorithm).Config
    written = json.loads((folder / "config.json").read_text())
    keys = record_keys(resumed_config(folder, algorithm, kind, {}))
    later = {"step_bonus", "critic_only", "max_action_change", "action_change_penalty", "sets"}
    later |= {"max_items", "choose_from", "players", "opponents", "self_play"}  # off by default
    assert keys.keys() == kind.rules().keys() - later
    new = {name: x for name, x in keys.items() if written.get(name, ...) != x}
    before = {"center_rewards": False, "critic_batch_norm": False, "exploration_repeat": 1}
    assert new.items() <= (before | {"learning_rate": None}).items()


@pytest.mark.long
def test_seeds_that_join_an_earlier_group_learn_as_its_others_do(tmp_path):
    shutil.copytree(FORMATS / "4/ppo", tmp_path / "seed-0")
    source = source_record(
        "cartpole", {"environment": "CartPole-v1", "total_steps": 64, "epochs": 1}
    )
    group = {"format_version": 4, "algorithm": "ppo", "seeds": [0], "source": source}
    (tmp_path / "seeds.json").write_text(json.dumps(group | {"overrides": {"clip_eplength": 7}}))
    assert main("ppo", ["--resume", str(tmp_path), "--seeds=1", "--jobs=1", "--quiet"]) == 0
    assert [list(each.scores) for each in compare(read_runs(tmp_path))] == [[0, 1]]
