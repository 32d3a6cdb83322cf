"""The C of a policy, built strictly and under the sanitisers, against `load_policy`."""

import subprocess

import keras
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from keras import layers

import agents
from agents.deploy.c.network import OPERATIONS
from agents.errors import UsageError
from agents.export import main
from agents.models import numpy_network
from agents.spaces.nested import leaves, value_at
from tests.shipping import samples, seasoned
from tests.small import long

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
# For each step it reads whether an episode begins, and writes the status and the action.
PLAYER = """#include <stdio.h>
#include <string.h>
#include "policy.h"
int main(void) {
    static float in[1 + POLICY_OBSERVATION_SIZE + POLICY_MASK_SIZE], out[1 + POLICY_ACTION_SIZE];
    static policy_state state, before;
    unsigned char mask[POLICY_MASK_SIZE + 1];
    while (fread(in, sizeof in, 1, stdin)) {
        if (in[0]) policy_reset(&state);
        for (int i = 0; i < POLICY_MASK_SIZE; ++i)
            mask[i] = in[1 + POLICY_OBSERVATION_SIZE + i] > 0;
        before = state;
        out[0] = (float)policy_act(&state, in + 1, WITH_MASK ? mask : NULL, out + 1);
        if (out[0] && memcmp(&before, &state, sizeof state)) return 3;
        fwrite(out, sizeof out, 1, stdout);
    }
    return policy_self_test();
}
"""


def flat(space, value):
    return np.concatenate([np.ravel(value_at(value, path)) for path, _ in leaves(space, "")])


def played_in_c(folder, rows, with_mask):
    (folder / "main.c").write_text(PLAYER)
    checked = [
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
        f"-DWITH_MASK={with_mask:d}",
    ]
    for command in (
        ["gcc", "-std=c99", "-O2", *STRICT, "-c", "policy.c"],
        ["g++", "-x", "c++", *STRICT, "-fsyntax-only", "policy.c"],
        ["gcc", *checked, "main.c", "policy.c", "-lm"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    given, quiet = np.float32(rows).tobytes(), {"ASAN_OPTIONS": "detect_leaks=0"}
    output = subprocess.check_output(["./a.out"], cwd=folder, input=given, env=quiet)
    return np.frombuffer(output, np.float32).reshape(len(rows), -1)


def assert_plays_alike(agent, folder):
    assert agent.export(folder / "policy.c") < 1e-4
    policy, rng = agents.load_policy(agent.save_model(folder)), np.random.default_rng(0)
    rows, expected, size = [], [], agent.actions.mask_size
    for time, observation in enumerate(samples(policy.observation_space, 60)):
        if begins := time % 20 == 0:
            policy.reset()
        mask = np.ones(size, bool)
        if policy.needs_mask:
            mask[rng.integers(size)] = False
        rows.append([begins, *flat(policy.observation_space, observation), *mask])
        action = policy(observation, mask if policy.needs_mask else None)
        expected.append([0, *flat(policy.action_space, action)])
    np.testing.assert_allclose(played_in_c(folder, rows, policy.needs_mask), expected, atol=2e-4)
    assert np.ptp(expected, axis=0)[1:].any()


VECTOR, VALVES = Box(-5, 5, (3,)), Box(np.float32([0, -2]), np.float32([10, 2]))
HOSTILE = 'a */ #error ??/\n"é'
NEST = Dict({HOSTILE: VECTOR, "gear": Discrete(3, start=-1), "inner": Box(0, 1, (2,), np.float64)})
PLANT = {"critic_only": ["inner"], "frame_stack": 3, "max_action_change": (0.5, 0.1)}
MIXED = Tuple(
    [Discrete(4, start=2), Box(0, 9, (2,), np.int32), MultiBinary(2), MultiDiscrete([2, 3])]
)
PICTURE = Dict(camera=Box(0, 255, (2, 13, 14), np.uint8), speed=VECTOR)
CASES = [
    ("ppo", (NEST, VALVES), PLANT | {"memory": "lstm", "memory_size": 4}),
    ("sac", (NEST, VALVES), PLANT),
    ("dqn", (VECTOR, Discrete(4)), {"action_mask": lambda *_: np.ones(4, bool), "frame_stack": 2}),
    ("trpo", (VECTOR, MIXED), {"action_mask": lambda *_: np.ones(9, bool), "memory": "gru"}),
    ("ppo", (VECTOR, MultiBinary(3)), {"action_mask": lambda *_: np.ones(6, bool)}),
    ("td3", (PICTURE, VALVES), {"frame_stack": 2, "critic_only": ["speed"]}),
    *(long(x, None, {"frame_stack": 2, "max_action_change": 0.2}) for x in ("ddpg", "lbpo", "cpo")),
    long("ppo_lagrangian", None, {"action_change_penalty": 1, "normalize_observations": False}),
]


@pytest.mark.parametrize(("algorithm", "spaces", "keys"), CASES)
def test_it_plays_as_load_policy_does(tmp_path, algorithm, spaces, keys):
    assert_plays_alike(seasoned(algorithm, spaces, **keys), tmp_path)


def every_layer(shape, outputs):
    inputs = keras.Input(shape)
    grid = layers.Conv2D(3, 3, 2, "same")(layers.Reshape((6, 4, 1))(inputs))
    rows = layers.Conv1D(4, 2, padding="causal")(layers.Permute((2, 1))(inputs))
    rows = layers.LayerNormalization()(
        layers.BatchNormalization()(layers.Dense(5, "softmax")(rows))
    )
    pooled = [
        *(x(2, 1)(grid) for x in (layers.MaxPooling2D, layers.AveragePooling2D)),
        *(x(2)(rows) for x in (layers.MaxPooling1D, layers.AveragePooling1D)),
        *(x()(grid) for x in (layers.GlobalMaxPooling2D, layers.GlobalAveragePooling2D)),
        *(x()(rows) for x in (layers.GlobalMaxPooling1D, layers.GlobalAveragePooling1D)),
        layers.Concatenate(axis=1)([layers.Cropping1D((1, 1))(rows), rows]),
        layers.Multiply()([rows, layers.Dense(1)(rows)]),
        layers.Dot((2, 1))([layers.Permute((2, 1))(rows), rows]),
    ]
    x = layers.Dense(4)(layers.Concatenate()([layers.Flatten()(each) for each in pooled]))
    each = [layers.Activation(name)(x) for name in numpy_network.ACTIVATIONS]
    each += [layers.LeakyReLU(0.1)(x), layers.Rescaling([1, 2, 3, 4], -1)(x), layers.Add()([x, x])]
    x = layers.RepeatVector(2)(layers.Subtract()([layers.Average()(each), x]))
    return keras.Model(inputs, layers.Dense(outputs)(layers.Flatten()(x)))


def test_it_has_every_operation_of_the_numpy_actor(tmp_path):
    agent = seasoned(
        spaces=(Box(-1, 1, (6, 4)), Box(-np.inf, np.inf, (2,))), actor_model=every_layer
    )
    used = {step["op"] for step in agent.host_actor.recipe}
    assert used == OPERATIONS.keys() == numpy_network._OPERATIONS.keys()
    assert_plays_alike(agent, tmp_path)


def test_bad_input_gives_a_code_and_leaves_the_state_alone(tmp_path):
    seen, keys = Tuple([VECTOR, Discrete(2)]), {"frame_stack": 2, "memory": "gru"}
    agent = seasoned(spaces=(seen, Discrete(2)), action_mask=lambda *_: [1, 1], **keys)
    agent.export(tmp_path / "policy.c")
    good = [0, 1, 2, 3, 1, 1, 1]
    faults = [(1, np.nan), (2, np.inf), (4, 2), (4, 0.5)]
    rows = [[1, *good[1:]], *([*good[:i], x, *good[i + 1 :]] for i, x in faults), [*good[:5], 0, 0]]
    assert played_in_c(tmp_path, [*rows, good], True)[:, 0].tolist() == [0, 1, 1, 1, 1, 2, 0]
    assert played_in_c(tmp_path, rows[:1], False)[0, 0] == 2


def test_the_self_test_finds_a_wrong_build(tmp_path):
    seasoned().export(source := tmp_path / "policy.c")
    source.write_text(source.read_text().replace("expf(2.0f", "expf(2.1f"))
    with pytest.raises(subprocess.CalledProcessError, match="status 1"):
        played_in_c(tmp_path, [[1, 0, 0, 0]], False)


def test_what_c_cannot_hold_is_named(tmp_path):
    def odd(shape, outputs):
        return keras.Sequential([keras.Input(shape), layers.PReLU(), layers.Dense(outputs)])

    with pytest.raises(UsageError, match=r"\(PReLU\) is not covered"):
        seasoned(actor_model=odd).export(tmp_path / "policy.c")
    far = Dict(level=Box(2e9 - 2, 2e9 + 2, (1,), np.float64))
    with pytest.raises(UsageError, match=r"observation\['level'\] is about 1e\+09"):
        seasoned(spaces=(far, VALVES)).export(tmp_path / "policy.c")
    assert not list(tmp_path.iterdir())


def test_the_command_keeps_a_strangers_header_and_says_if_it_cannot_check(
    in_tmp, capsys, caplog, monkeypatch
):
    model = str(seasoned().save_model("run"))
    (in_tmp / "mine.h").write_text("int mine;")
    assert [main([model, "--format", "c", "--out", x]) for x in ("mine.c", "a.h")] == [2, 2]
    assert (in_tmp / "mine.h").read_text() == "int mine;"
    assert [main([model, "--format", "c", "--out", "2 valves.c"]) for _ in range(2)] == [0, 0]
    assert "int policy_2_valves_act(" in (in_tmp / "2 valves.h").read_text()
    assert capsys.readouterr().out.count("Largest difference") == 2
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    assert main([model, "--format", "c", "--out", "bare.c"]) == 0
    assert "No C compiler" in caplog.text and "difference" not in capsys.readouterr().out
