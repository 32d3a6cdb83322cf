import pytest

from agents.errors import UsageError
from agents.results import compare, read_runs
from tests.results.stand_ins import write_group, write_run


def names(folder, **options):
    return [group.name for group in compare(read_runs(folder), **options)]


def test_groups_are_named_by_what_differs_and_the_best_comes_first(tmp_path):
    write_group(tmp_path / "a", [1, 2], gamma=0.9, log_dir="here")
    write_group(tmp_path / "b", [5, 6], gamma=0.99, log_dir="there")
    write_group(tmp_path / "c", [3], algorithm="trpo", max_kl=0.01)
    assert names(tmp_path) == ["ppo gamma=0.99", "trpo", "ppo gamma=0.9"]
    assert names(tmp_path, ignore=["gamma"]) == ["ppo", "trpo"]
    with pytest.raises(UsageError, match="Did you mean 'gamma'"):
        names(tmp_path, ignore=["gama"])


def test_near_values_and_other_environments_stay_apart(tmp_path):
    write_group(tmp_path / "a", [2], gamma=0.99901)
    write_group(tmp_path / "b", [1], gamma=0.99902)
    write_group(tmp_path / "c", [9], environment="Z-v0")
    assert names(tmp_path) == ["Task-v0 ppo gamma=0.99901", "Task-v0 ppo gamma=0.99902", "Z-v0 ppo"]


def test_a_seed_that_was_run_again_is_no_new_evidence(tmp_path):
    for name, score in {"a": 1, "b": 1, "c": 4}.items():
        write_run(tmp_path / name, [score])
    (group,) = compare(read_runs(tmp_path))
    assert (group.scores, group.interval) == ({0: 2}, None)


def test_minimize_turns_the_ranking_and_the_odds(tmp_path):
    write_group(tmp_path / "low", [1, 2], env_kwargs={"size": 4, "shape": {"$tuple": [1, 2]}})
    write_group(tmp_path / "high", [5, 6], env_kwargs={"size": 8})
    low, high = compare(read_runs(tmp_path), minimize=True)
    assert (low.name, low.beats(high)) == ("ppo env_kwargs=(size=4,shape=(1,2))", 1)


def test_a_run_from_before_a_key_is_grouped_with_those_that_leave_it_alone(tmp_path):
    write_run(tmp_path / "old", [1])
    write_run(tmp_path / "new", [2], seed=1, env_kwargs={}, env_wrappers=[], frame_stack=1)
    assert [group.scores for group in compare(read_runs(tmp_path))] == [{0: 1, 1: 2}]
