from pathlib import Path

import numpy as np
import pytest

from agents import record
from agents.collect.setup import inspect_environment
from agents.config import AgentConfig
from agents.errors import UsageError
from agents.imitation.sources import open_source
from agents.ppo import PPOConfig
from tests.imitation.tasks import Homing, Signs, go_home, read_lamp
from tests.small import assert_same

TASKS = "tests.imitation.tasks"


def setup_of(task):
    config: AgentConfig = PPOConfig.from_dict({"environment": task, "action_mask": task is Signs})
    return inspect_environment(config, (), (), lambda _: None, False)[1]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    found, folder = {}, tmp_path_factory.mktemp("recorded")
    for task, rule, flags in [(Homing, "go_home", []), (Signs, "read_lamp", ["--action-mask"])]:
        out = folder / f"{rule}.npz"
        flags += [f"--env={TASKS}:{task.__name__}", "--episodes=3", f"--out={out}"]
        assert record.main([f"{TASKS}:{rule}", *flags]) == 0
        assert record.main([f"{TASKS}:{rule}", *flags]) == 2  # it would replace the file
        found[task] = dict(np.load(out))
    return found


@pytest.fixture
def read(recorded, tmp_path):
    def with_changes(task=Homing, change=lambda arrays: None):
        arrays = {name: x.copy() for name, x in recorded[task].items()}
        change(arrays)
        np.savez(tmp_path / "shown.npz", **arrays)
        return open_source(str(tmp_path / "shown.npz"), setup_of(task))

    return with_changes


def put(name, row, value):
    def change(arrays):
        arrays[name] = arrays[name].astype(float)
        arrays[name][row:] = value

    return change


def mapped(function, *names):
    return lambda arrays: arrays.update({x: function(arrays[x]) for x in names or list(arrays)[1:]})


def shut_the_door(arrays):
    arrays["action_masks"][7] = np.arange(1, 4) != arrays["actions"][7]


@pytest.mark.parametrize(
    ("task", "change", "message"),
    [
        (Homing, put("observations", 7, np.nan), "Row 7 of observations.*NaN"),
        (Homing, put("rewards", 9, np.inf), "Row 9 of rewards.*infinite"),
        (Homing, put("actions", 4, 2.01), r"Row 4 of actions, \[2.01\], is not in Box"),
        (Homing, put("terminations", 3, 2), "Row 3 of terminations.*only 0 and 1"),
        (Homing, mapped(lambda x: x[:-2], "rewards"), "rewards has 58 rows.*60: row 58"),
        (Homing, mapped(lambda x: x[:, :1], "observations"), r"observations has the shape \(1,\)"),
        (Homing, mapped(lambda x: x[1:], "last_observations"), "2 rows, but there are 3 episodes"),
        (Homing, mapped(lambda x: x[:0]), "no episode"),
        (Homing, dict.clear, "no episode"),
        (Homing, mapped(lambda x: x.astype(str), "actions"), "actions holds <U"),
        (Homing, lambda x: x.update(obs=x.pop("observations")), "observations is missing.*'obs'"),
        (Homing, lambda x: [x.pop("terminations"), x.pop("truncations")], "where episodes end"),
        (Homing, lambda x: x.update(format_version=99), "Upgrade"),
        (Signs, put("actions", 5, 1.5), "Row 5 of actions, 1.5, is not in Discrete"),
        (Signs, put("actions", 6, 0), "Row 6 of actions, 0.0, is not in Discrete"),
        (Signs, put("observations/time", 2, 6), "Row 2 of observations/time"),
        (Signs, shut_the_door, "Row 7 of actions.*forbidden by its mask"),
        (Signs, lambda x: x.pop("action_masks"), "action_masks is missing"),
    ],
)
def test_a_fault_names_its_array_and_row(read, task, change, message):
    with pytest.raises(UsageError, match=f"shown.npz.*{message}"):
        read(task, change)


@pytest.mark.parametrize("task", [Homing, Signs])
def test_floats_throughout_and_columns_give_the_same(read, task):
    assert_same(read(task, mapped(lambda x: x.astype(float))), read(task))
    assert_same(
        read(task, lambda x: x.update(labels=0 * x["actions"])), read(task)
    )  # the user's own
    as_columns = mapped(lambda x: x.reshape(len(x), -1), "rewards", "actions", "terminations")
    assert_same(read(task, as_columns), read(task))


def test_a_last_episode_that_is_cut_short_stays_out_of_replay_by_its_last_step(read):
    def cut(arrays):
        del arrays["last_observations"], arrays["truncations"]
        mapped(lambda x: x[:50])(arrays)

    shown, whole = read(Homing, cut), list(read().transitions())
    episodes = list(shown.transitions())
    assert [len(x.reward) for x in episodes] == [20, 20, 9] and len(shown.label) == 50
    assert not episodes[2].terminated.any() and episodes[2].truncated[-1]
    assert_same(episodes[2].next_observation[0], whole[2].next_observation[0][:9])
    assert whole[0].next_observation[0][:, 0, 1].tolist() == list(range(1, 21))


def test_values_stop_at_an_end_and_go_on_past_a_cut(read):
    shown = read()._replace(ended=np.array([0, 1, 0, 1], bool), terminated=np.arange(4) == 1)
    assert shown.values(np.array([1.0, 2, 4, 4]), 0.5).tolist() == [2, 2, 8, 8]


def test_pickled_objects_are_refused_and_not_run(read, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(UsageError, match="actions holds pickled"):
        read(Homing, lambda arrays: arrays.update(actions=np.array([Trap()])))
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("task", "rule"), [(Homing, go_home), (Signs, read_lamp)])
def test_a_minari_dataset_gives_its_episodes(task, rule, tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, buffers, played = task(), [], []
    for seed in range(2):
        observation, info = env.reset(seed=seed)
        seen, infos, steps, is_over = [observation], [info], [], False
        while not is_over:
            action = np.asarray(rule(seen[-1]), env.action_space.dtype)
            observation, reward, is_over, _, info = env.step(action)
            seen, infos, steps = (
                [*seen, observation],
                [*infos, info],
                [*steps, (action, reward, is_over)],
            )
        actions, rewards, ends = map(np.array, zip(*steps, strict=True))
        if task is Signs:
            seen = {name: np.array([x[name] for x in seen]) for name in seen[0]}
            infos = {"action_mask": np.array([x["action_mask"] for x in infos])}
        else:
            seen, infos = np.array(seen), None
        buffers.append(
            EpisodeBuffer(None, seed, None, seen, actions, rewards, ends, ends & False, infos)
        )
        played.append(rewards.sum())
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    minari.create_dataset_from_buffers("own/rule-v0", buffers, **spaces)

    shown = open_source("minari:own/rule-v0", setup_of(task))
    np.testing.assert_allclose(shown.returns, played)
    assert shown.terminated.sum() == 2 and shown.leads_on.all()
    with pytest.raises(UsageError, match=r"no Minari dataset.*minari download own/other-v0"):
        open_source("minari:own/other-v0", setup_of(task))
