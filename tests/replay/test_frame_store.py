import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from agents.migrations.checkpoints import _replay
from agents.replay.store import Replay
from agents.spaces.observations import ObservationLayout
from agents.system.storage import numbered
from tests.probes import AnySpaces
from tests.small import assert_same, small

SCREEN = spaces.Box(0, 255, (6, 7), np.uint8)
STACKER = (gymnasium.wrappers.FrameStackObservation, {"stack_size": 3})


def played(seen, blocks=6, **keys):
    """An agent whose ring has gone round, and all of its steps in the ring's order."""
    keys |= {"environment": lambda: AnySpaces(seen, spaces.Discrete(2)), "buffer_size": 50}
    agent, batches = small("dqn", **keys, num_envs=2), []
    settings = agent.config.settings_at(0)
    with agent.rollouts.running():
        for step in range(0, 16 * blocks, 16):
            batches.append(agent.rollouts.collect(step, agent.exploration(settings), settings))
            agent.replay.add(batches[-1])

    def joined(side):
        parts = zip(*(getattr(batch, side) for batch in batches), strict=True)
        return tuple(np.concatenate(x).reshape(-1, *x[0].shape[2:])[-50:] for x in parts)

    rows = np.arange(16 * blocks)[-50:] % 50
    return agent, rows, joined("observation"), joined("next_observation")


@pytest.mark.parametrize(
    ("seen", "keys"),
    [
        (SCREEN, {}),
        (SCREEN, {"frame_stack": 3}),
        (SCREEN, {"env_wrappers": [STACKER]}),
        (spaces.Dict(a=spaces.Box(0, 255, (6, 7, 3), np.uint8), b=spaces.Box(0, 1), c=SCREEN), {}),
        (spaces.Tuple([spaces.Box(0, 255, (6, 7, 3), np.uint8), SCREEN]), {"frame_stack": 2}),
    ],
)
def test_images_come_back_as_they_went_in_and_each_frame_is_kept_once(seen, keys):
    agent, rows, *sides = played(seen, blocks=30, **keys)
    state = agent.replay.state()
    fresh = played(seen, blocks=1, **keys)[0].replay
    fresh.restore(state)
    for replay in (agent.replay, fresh):
        assert_same([replay.observation(rows, side) for side in (0, 1)], sides)
    frame_bytes = sum(leaf.space.low.size for leaf in ObservationLayout(seen).images)
    kept = sum(x.nbytes for part in state["images"].values() for x in part["pages"].values())
    # A fifth of the steps begin an episode, and the oldest stacks reach further back.
    assert 50 < kept / frame_bytes < 80


def test_a_replay_of_the_first_format_has_whole_images():
    agent, rows, before, after = played(SCREEN, frame_stack=2)
    order, rest = np.argsort(rows), list(agent.replay.state()["columns"].values())[:3]
    fields = numbered([before[0][order], after[0][order], *rest])
    fresh = played(SCREEN, blocks=1, frame_stack=2)[0].replay
    fresh.restore(_replay({"added": agent.replay.steps, "fields": fields}, agent.observations, 2))
    assert_same([fresh.observation(rows, side) for side in (0, 1)], [before, after])
    assert not fresh.steps_left(rows).any()


def test_a_million_steps_of_atari_take_less_than_8_gb():
    layout = ObservationLayout(spaces.Box(0, 255, (84, 84), np.uint8), frame_stack=4)
    assert 84 * 84 * 10**6 < 1000 * Replay(1000, layout, 1, prioritized=True).nbytes < 7.2e9
