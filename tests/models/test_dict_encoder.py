import keras
import numpy as np
import pytest
from gymnasium import spaces
from keras import layers

from agents import export_policy, load_policy
from agents.errors import UsageError
from tests.probes import AnySpaces
from tests.shipping import samples, seasoned
from tests.small import assert_same, small

SEEN = spaces.Dict(
    prices=spaces.Box(0, 100, (6, 2)),
    day=spaces.Discrete(3),
    arm=spaces.Dict(angle=spaces.Box(-1, 1, ())),
    eye=spaces.Box(0, 255, (3, 6, 7), np.uint8),
)
SHAPES = {"prices": (6, 2), "day": (3,), "arm_angle": (1,), "eye": (6, 7, 3)}
BOX = spaces.Box(-1, 1, (2,))


def encoder(shapes, as_list=False):
    assert shapes == SHAPES
    inputs = {key: keras.Input(shape, name=key) for key, shape in shapes.items()}
    prices = layers.GlobalMaxPooling1D()(layers.Conv1D(4, 3, padding="causal")(inputs["prices"]))
    eye = layers.GlobalAveragePooling2D()(inputs["eye"])
    joined = layers.Concatenate()([prices, eye, inputs["day"], inputs["arm_angle"]])
    return keras.Model(list(inputs.values())[::-1] if as_list else inputs, joined)


class Picking(keras.Model):
    def __init__(self, key):
        super().__init__()
        self.key = key

    def call(self, inputs):
        return inputs[self.key]


@pytest.mark.parametrize("key", SHAPES)
def test_each_key_arrives_normalised_in_its_own_shape(key):
    agent = small(
        environment=lambda: AnySpaces(SEEN, BOX), dict_encoder_model=lambda _: Picking(key)
    )
    rows = samples(SEEN, 50)
    raw = tuple(map(np.stack, zip(*map(agent.observations.encode, rows), strict=True)))
    agent.normalizer.update_observations(raw)
    found = agent.encoder(list(agent.normalizer.scaling(raw)))
    prices, angles = (
        np.array(x) for x in zip(*[(r["prices"], [r["arm"]["angle"]]) for r in rows], strict=True)
    )
    expected = {
        "prices": (prices - prices.mean(0)) / prices.std(0),
        "arm_angle": (angles - angles.mean(0)) / angles.std(0),
        "day": np.eye(3)[[row["day"] for row in rows]],
        "eye": np.moveaxis([row["eye"] for row in rows], 1, -1) / 255,
    }
    np.testing.assert_allclose(found, expected[key], atol=1e-4)


@pytest.mark.parametrize("as_list", [False, True])
def test_stock_layers_act_in_numpy_and_ship(as_list, tmp_path, caplog):
    agent = seasoned(spaces=(SEEN, BOX), dict_encoder_model=lambda x: encoder(x, as_list))
    folder, (seen,) = agent.save_model(tmp_path), samples(SEEN, 1)
    assert agent.host_actor.description == "in NumPy" and not caplog.messages
    assert_same(load_policy(folder)(seen), agent.act(seen))
    batch = {
        k: np.float32(x)[None]
        for k, x in {**seen, "arm_angle": seen["arm"]["angle"]}.items()
        if k != "arm"
    }
    shipped = keras.models.load_model(folder / "policy.h5", compile=False)
    np.testing.assert_allclose(shipped(batch)[0], agent.act(seen), atol=1e-5)
    for format in ["savedmodel"] if as_list else ["onnx", "litert"]:
        assert export_policy(folder, format, tmp_path / format) < 1e-5


@pytest.mark.parametrize("algorithm", ["ppo_lagrangian", "trpo", "td3", "lbpo"])
def test_every_kind_of_agent_trains_its_weights(eager, algorithm):
    agent = small(algorithm, environment=lambda: AnySpaces(SEEN, BOX), dict_encoder_model=encoder)
    (kernel,) = [x for x in agent.critic.weights if x.shape == (3, 2, 4)][:1]
    before = kernel.numpy()
    agent.learn()
    assert not np.array_equal(before, kernel.numpy())


def misnamed(shapes):
    inputs = [keras.Input(shape) for shape in shapes.values()]
    return keras.Model(inputs, layers.Concatenate()([layers.Flatten()(x) for x in inputs]))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"dict_encoder_model": misnamed}, "not after the keys"),
        ({"dict_encoder_model": lambda shapes: None}, "'prices': (6, 2)"),
        ({"environment": "CartPole-v1"}, "needs a Dict observation"),
        ({"encoder_model": misnamed}, "Keep one"),
    ],
)
def test_what_does_not_fit_is_refused(keys, said):
    with pytest.raises(UsageError) as caught:
        small(**{"environment": lambda: AnySpaces(SEEN, BOX), "dict_encoder_model": encoder} | keys)
    assert said in str(caught.value)
