import json

import numpy as np
import pytest
from gymnasium import spaces

from agents.errors import UsageError
from agents.spaces.nested import describe, from_description
from agents.spaces.observations import ObservationLayout
from tests.probes import random_space


def test_readings_agree_with_gymnasiums_own_flattening():
    rng = np.random.default_rng(0)
    for seed in range(300):
        space = random_space(rng)
        space.seed(seed)
        layout, observation = ObservationLayout(space), space.sample()
        (features,) = layout.encode(observation)
        assert features.shape == layout.shapes[0]
        np.testing.assert_array_equal(features.ravel(), spaces.flatten(space, observation))


def test_any_space_survives_its_description():
    rng = np.random.default_rng(0)
    for _ in range(300):
        space = random_space(rng, images=True)
        described = json.dumps(describe(space), allow_nan=False)
        assert json.dumps(describe(from_description(json.loads(described)))) == described


@pytest.mark.parametrize(
    ("shape", "to_last"),
    [((8, 9), lambda x: x[..., None]), ((8, 9, 3), np.asarray), ((3, 8, 9), np.dstack)],
)
def test_images_become_channels_last_and_stay_uint8(shape, to_last):
    space = spaces.Dict(eye=spaces.Box(0, 255, shape, np.uint8), speed=spaces.Box(0, 1), seed=0)
    observation = space.sample()
    _, image = ObservationLayout(space).encode(observation)
    assert image.dtype == np.uint8
    np.testing.assert_array_equal(image, to_last(observation["eye"]))


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ({"a": [0, 0]}, r"\['b'\] is missing"),
        ({"a": [0, 0, 0], "b": 1}, r"shape \(3,\) instead of \(2,\)"),
        ({"a": [0, np.inf], "b": 1}, "NaN or an infinite"),
        ({"a": ["x", "y"], "b": 1}, "not numeric"),
        ({"a": [0, 0], "b": 3}, "out of range"),
    ],
)
def test_a_bad_observation_is_named(observation, message):
    layout = ObservationLayout(spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Discrete(3)))
    with pytest.raises(UsageError, match=message):
        layout.encode(observation)


@pytest.mark.parametrize("space", [spaces.Sequence(spaces.Discrete(2)), spaces.Discrete(10**7)])
def test_other_spaces_are_refused(space):
    with pytest.raises(UsageError, match="Wrap the environment"):
        ObservationLayout(space)
