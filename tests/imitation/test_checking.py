import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

from agents import PPOAgent, record
from agents.config import AgentConfig
from agents.errors import UsageError
from agents.imitation.episodes import discounted_returns, episode_rows, for_replay
from agents.imitation.sources import open_source
from agents.ppo import PPOConfig
from agents.training.inspection import inspect_run
from tests.imitation.tasks import Homing, Signs, go_home, read_lamp
from tests.probes import AnySpaces
from tests.small import assert_same

TASKS = "tests.imitation.tasks"


def task_of(task, **keys):
    keys |= {"environment": task, "action_mask": task is Signs}
    config: AgentConfig = PPOConfig.from_dict(keys)
    return inspect_run(PPOAgent, config, keys)[1].task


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
        return open_source(str(tmp_path / "shown.npz"), task_of(task))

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
        (Homing, lambda x: x.update(seen=x.pop("observations")), "observations is missing.*'seen'"),
        (Homing, lambda x: x.update(rewrds=x.pop("rewards")), "rewrds seems to hold the rewards"),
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

    shown, whole = read(Homing, cut), for_replay(read())
    kept = for_replay(shown)
    assert np.flatnonzero(kept.ended).tolist() == [19, 39, 48] and len(shown.extras["label"]) == 50
    assert not kept.terminated[40:].any() and kept.truncated[-1]
    assert_same(kept.next_observation[0][40:], whole.next_observation[0][40:49])
    assert whole.next_observation[0][:20, 0, 1].tolist() == list(range(1, 21))


def test_values_stop_at_an_end_and_go_on_past_a_cut(read):
    shown = read()._replace(truncated=np.arange(4) == 3, terminated=np.arange(4) == 1)
    assert discounted_returns(shown, np.array([1.0, 2, 4, 4]), 0.5).tolist() == [2, 2, 8, 8]


def test_pickled_objects_are_refused_and_not_run(read, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(UsageError, match=r"actions.*holds pickled"):
        read(Homing, lambda arrays: arrays.update(actions=np.array([Trap()])))
    assert not (tmp_path / "ran").exists()


def renamed(**names):
    return lambda arrays: arrays.update({new: arrays.pop(old) for old, new in names.items()})


def as_cuts(arrays):
    arrays.update(terminations=arrays["truncations"], truncations=arrays["terminations"])


def with_next_observations(arrays):
    after = np.roll(arrays["observations"], -1, 0)
    after[19::20] = arrays.pop("last_observations")
    arrays["next_observations"] = after


def in_turn(*changes):
    return lambda arrays: [change(arrays) for change in changes]


@pytest.mark.parametrize(
    "names",
    [
        {"terminations": "terminals", "truncations": "timeouts"},
        {"truncations": "timeouts"},
        {"terminations": "terminated", "truncations": "Truncated", "rewards": "reward"},
        {"observations": "obs", "actions": "acts", "rewards": "rews"},
    ],
)
def test_other_libraries_names_give_the_same(read, names):
    shown = read(Homing, in_turn(as_cuts, renamed(**names)))
    assert episode_rows(shown) == [slice(0, 20), slice(20, 40), slice(40, 60)]
    assert_same(shown, read(Homing, as_cuts))
    assert_same(read(Homing, renamed(**names)), read())


def test_the_parts_of_a_dict_go_by_those_names_too(read):
    names = {f"observations/{part}": f"obs/{part}" for part in ("lamp", "time")}
    assert_same(read(Signs, renamed(**names)), read(Signs))


def test_dones_are_terminations_but_for_the_timeouts(read):
    def change(arrays):
        arrays.update(dones=arrays.pop("terminations"), timeouts=arrays.pop("truncations"))
        arrays["timeouts"][39] = True

    shown = read(Homing, change)
    assert np.flatnonzero(shown.terminated).tolist() == [19, 59] and shown.ended.sum() == 3


@pytest.mark.parametrize(("name", "rows"), [("episode_starts", [0, 20, 25]), ("dones", [19, 24])])
def test_an_end_of_no_stated_kind_is_for_good_only_if_no_time_limit_can_explain_it(
    read, name, rows
):
    def change(arrays):
        del arrays["terminations"], arrays["truncations"], arrays["last_observations"]
        mapped(lambda x: x[:45])(arrays)
        arrays.update(obs=arrays.pop("observations"), episode_returns=np.zeros(3))
        arrays[name] = np.isin(np.arange(45), rows)

    shown = read(Homing, change)
    assert np.flatnonzero(shown.ended).tolist() == [19, 24, 44]
    assert np.flatnonzero(shown.terminated).tolist() == [24]
    assert np.flatnonzero(~shown.valid).tolist() == [19, 44]


def test_next_observations_say_where_a_cut_led_and_where_one_is_not_marked(read):
    expected = read(Homing, as_cuts)
    assert_same(read(Homing, in_turn(as_cuts, with_next_observations)), expected)
    unmarked = in_turn(as_cuts, with_next_observations, lambda x: x.pop("truncations"))
    assert_same(read(Homing, unmarked), expected)


def test_a_next_observation_from_after_the_reset_stays_out_of_replay(read):
    def change(arrays):
        del arrays["last_observations"]
        arrays["next_obs"] = np.roll(arrays["observations"], -1, 0)

    assert np.flatnonzero(~read(Homing, in_turn(as_cuts, change)).valid).tolist() == [19, 39]


def test_steps_out_of_order_are_refused(read):
    with pytest.raises(UsageError, match="steps in order"):
        read(Homing, in_turn(with_next_observations, mapped(lambda x: x[::-1])))


@pytest.mark.parametrize(
    "name", ["time_outs", "infos/TimeLimit.truncated", "is_last", "episode_id", "trnucations"]
)
def test_an_unknown_mark_of_ends_is_refused_unless_both_kinds_are_given(read, name):
    with pytest.raises(UsageError, match=f"{name} seems to mark where episodes end"):
        read(Homing, in_turn(as_cuts, renamed(truncations=name)))
    assert_same(read(Homing, lambda x: x.update({name: np.arange(3)})), read())


def test_arrays_that_are_not_needed_stay_unread(read, tmp_path):
    def change(arrays):
        del arrays["truncations"]
        arrays.update(infos=np.array([{}]), deterministic=True, episode_returns=np.zeros(3))

    expected, _ = read(), read(Homing, change)
    with zipfile.ZipFile(tmp_path / "shown.npz", "a") as archive:
        archive.writestr("video.npy", b"")
        archive.getinfo("video.npy").file_size = 10**13
    assert_same(open_source(str(tmp_path / "shown.npz"), task_of(Homing)), expected)


def test_a_compressed_file_that_is_damaged_anywhere_is_refused_or_gives_the_same(
    recorded, read, tmp_path
):
    expected, setup, file = read(), task_of(Homing), tmp_path / "damaged.npz"
    np.savez_compressed(file, **recorded[Homing])
    whole, refused = file.read_bytes(), 0
    for place in range(0, whole.index(b"PK\x01\x02"), 7):
        file.write_bytes(whole[:place] + b"\xff" + whole[place + 1 :])
        try:
            assert_same(open_source(str(file), setup), expected)
        except UsageError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize(
    ("space", "frame_stack"), [(spaces.Box(-1, 1, (1,)), 1000), (spaces.Discrete(900_000), 1)]
)
def test_steps_that_fit_only_until_they_are_stacked_or_one_hot_are_refused(
    tmp_path, monkeypatch, space, frame_stack
):
    setup = task_of(lambda: AnySpaces(space, spaces.Discrete(2)), frame_stack=frame_stack)
    zeros = np.zeros(1000, np.uint8)
    np.savez(tmp_path / "shown.npz", observations=zeros, actions=zeros, terminations=zeros)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=5e6))
    with pytest.raises(UsageError, match="1,000 steps of demonstrations would take"):
        open_source(str(tmp_path / "shown.npz"), setup)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_actions_count_as_clipped_unless_they_are_in_other_units(tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    def read_with(name, actions, space=Homing.action_space):
        seen, ends = np.zeros((21, 2), np.float32), np.arange(20) == 19
        episode = EpisodeBuffer(None, 0, None, seen, actions[:, None], np.zeros(20), ends, ends)
        both = {"observation_space": Homing.observation_space, "action_space": space}
        minari.create_dataset_from_buffers(f"own/{name}-v0", [episode], **both)
        return open_source(f"minari:own/{name}-v0", task_of(Homing))

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    actions = np.float32([2.5, -40, *[1] * 18])
    assert read_with("noisy", actions).action.ravel().tolist() == [1, -1, *[0.5] * 18]
    with pytest.raises(UsageError, match=r"Row 0 of actions, .*250.*is not in Box"):
        read_with("percent", 100 * actions)
    with pytest.raises(UsageError, match=r"recorded with the action space Box\(-1.0, 1.0"):
        read_with("rescaled", actions.clip(-1, 1), spaces.Box(-1, 1, (1,)))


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

    shown = open_source("minari:own/rule-v0", task_of(task))
    np.testing.assert_allclose([shown.reward[x].sum() for x in episode_rows(shown)], played)
    assert shown.terminated.sum() == 2 and shown.valid.all()
    with pytest.raises(UsageError, match=r"no Minari dataset.*minari download own/other-v0"):
        open_source("minari:own/other-v0", task_of(task))
