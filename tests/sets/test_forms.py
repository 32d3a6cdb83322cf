"""In every form of a policy, neither the order of items nor padding changes anything."""

import keras
import numpy as np
import pytest

import agents
from agents.deploy.formats import FORMATS
from agents.errors import UsageError
from tests.deploy.test_c import played_in_c
from tests.sets.tasks import experienced, observation_of, some_items
from tests.small import long

FILLERS = (np.nan, np.inf, 0, -1e30)


def cases(most):
    """Items, and arrangements of them."""
    rng = np.random.default_rng(0)
    for count in (0, 1, 3, most - 1, *rng.integers(most, size=6)):
        items = some_items(rng, count)
        yield (
            items,
            [observation_of(items, rng.integers(count + 1, most + 1), rng, x) for x in FILLERS],
        )


def picked(action, observation, places):
    """The item's own number, or −1 for waiting."""
    return -1 if action == len(observation["present"]) else places.tolist().index(action)


def first_choice(policy, observation):
    policy.reset()
    return policy(observation)


@pytest.fixture(scope="module", params=[{}, long({"memory": "lstm", "memory_size": 3})])
def saved(request, tmp_path_factory):
    agent = experienced(**request.param)
    # Where waiting always won, a shuffle could change no choice.
    (waiting,) = (x for x in agent.actor._flatten_layers() if x.name == "further_options")
    waiting.bias.assign([-10])
    return agent, agent.save_model(tmp_path_factory.mktemp("model"))


def test_values_and_choices(saved):
    (agent, folder), choices = saved, set()
    policy = agents.load_policy(folder)
    for items, arranged in cases(40):
        own = {picked(first_choice(policy, seen), seen, places) for seen, places in arranged}
        plain = observation_of(items)
        assert own == {picked(first_choice(policy, plain[0]), *plain)}
        choices |= own
        values = [agent.value(seen) for seen, _ in arranged]
        np.testing.assert_allclose(values, values[0], rtol=1e-4, atol=1e-5)
    assert len(choices) > 2


@pytest.mark.parametrize("form", ["h5", "onnx", long("litert"), long("savedmodel")])
def test_graphs_take_any_number_of_rows(saved, tmp_path, form):
    folder, out = saved[1], tmp_path / "policy"
    if form == "h5":
        model = keras.saving.load_model(folder / "policy.h5", compile=False)

        def run(batch):
            found = model(batch)
            return found if isinstance(found, dict) else {"output": found}
    else:
        assert agents.export_policy(folder, form, out) < 1e-4
        run = FORMATS[form].open(out)
    policy = agents.load_policy(folder)
    held = policy.description.blank(1, "network")
    for _, arranged in cases(40):
        scores = []
        for seen, places in arranged:
            given = {name: np.float32(x)[None] for name, x in seen.items()} | held
            (output,) = np.asarray(run(given)["output"])
            assert output.argmax() == first_choice(policy, seen)
            assert (output[:-1][seen["present"] == 0] < -1e29).all()
            scores.append(output[[*places, -1]])
        np.testing.assert_allclose(scores, [scores[0]] * len(scores), atol=1e-5)


def test_c_takes_up_to_the_rows_that_it_was_exported_for(saved, tmp_path):
    folder, rng = saved[1], np.random.default_rng(1)
    agents.export_policy(folder, "c", tmp_path / "policy.c", max_items=12)
    policy, rows, expected = agents.load_policy(folder), [], []
    for count in range(13):
        items = some_items(rng, count)
        for filler in FILLERS:
            seen = observation_of(items, 12, rng, filler)[0]
            rows.append([1, *np.concatenate(list(map(np.ravel, seen.values()))), *[1] * 13])
            expected.append([0, first_choice(policy, seen)])
    rows.append([*rows[-1][:2], np.nan, *rows[-1][3:]])
    found = played_in_c(tmp_path, rows, with_mask=False)
    np.testing.assert_array_equal(found[:-1], expected)
    assert found[-1, 0] == 1


@pytest.mark.parametrize(
    ("algorithm", "form", "keys"),
    [
        ("dqn", "masked", {"dueling": True}),
        long("sac", "sequence", {"max_action_change": 0.5}),
        long("trpo", "sequence", {"memory": "gru", "clip_observations": None}),
        long("ppo", "padded", {"env_kwargs": {"fewest": 4}, "sets": {"jobs": None}}),
    ],
)
def test_other_policies_pass_the_check_of_their_exports(tmp_path, algorithm, form, keys):
    agent = experienced(algorithm, form, **keys)
    for name in ("policy.onnx", "policy.c"):
        assert agent.export(tmp_path / name) < 1e-4


def test_a_sequence_may_be_longer_than_in_training(tmp_path):
    policy = agents.load_policy(experienced(form="sequence").save_model(tmp_path))
    items = some_items(np.random.default_rng(0), 30)
    listed = [{"clock": np.float32([2]), "jobs": x} for x in (tuple(items), items[::-1], ())]
    forwards, backwards, empty = map(policy, listed)
    assert forwards == 29 - backwards or forwards == backwards == 30
    assert empty == 4
    assert policy.predict(listed).tolist() == [forwards, backwards, 30]
    assert policy.observation_space.contains(listed[0])


def test_no_rows_act_as_rows_of_padding_do():
    policy, nothing = experienced("sac").policy(), np.zeros((0, 2))
    bare, padded = (policy(observation_of(nothing, rows)[0]) for rows in (0, 4))
    assert np.isfinite(bare).all()
    np.testing.assert_allclose(bare, padded, atol=1e-6)


def test_an_empty_set_is_refused_where_a_choice_is_due():
    policy = experienced(env_kwargs={"waits": False, "fewest": 1}).policy()
    for rows in (0, 4):
        with pytest.raises(UsageError, match="'jobs' has no item"):
            policy(observation_of(np.zeros((0, 2)), rows)[0])
