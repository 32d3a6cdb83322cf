import numpy as np
import pytest
from gymnasium import spaces

from agents.acting.actions import ActionLayout
from agents.errors import UsageError
from tests.probes import is_member, random_space


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale_actions", [True, False])
def test_any_scores_give_a_member_of_any_space(scale_actions):
    rng = np.random.default_rng(0)
    for _ in range(300):
        space = random_space(rng)
        layout = ActionLayout(space, scale_actions)
        scores = rng.normal(size=(4, layout.score_size)) * [[0], [1], [30], [1e9]]
        for action in layout.to_env(layout.choose(scores.astype(np.float32))):
            assert is_member(action, space), (space, action)


def test_lopsided_bounds_are_reached_at_minus_one_and_one():
    layout = ActionLayout(spaces.Box(np.float32([2, -10]), np.float32([3, 0])))
    applied = layout.to_env(np.float32([[-1, 1], [0, 0], [7, -7]]))
    assert applied.tolist() == [[2, 0], [2.5, -5], [3, -10]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("bound", "scale_actions"), [(1, True), (0.4, False), (np.inf, True)])
def test_actions_that_need_no_scaling_come_out_as_in_any_other_space(bound, scale_actions, dtype):
    box = spaces.Box(-bound, bound, (3,))
    actions = np.random.default_rng(0).normal(size=(50, 3)).astype(dtype)
    quick = ActionLayout(box, scale_actions).to_env(actions)
    plain = [only for (only,) in ActionLayout(spaces.Tuple([box]), scale_actions).to_env(actions)]
    np.testing.assert_array_equal(quick, plain, strict=True)
    assert not np.shares_memory(quick, actions)


def test_every_option_of_a_choice_can_be_reached():
    layout = ActionLayout(spaces.Discrete(3, start=-1))
    assert layout.to_env(layout.choose(np.eye(3))).tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Dict(say=spaces.Text(5)), r"action\['say'\] space .* is not supported"),
        (spaces.Discrete(10**6), "1 to 100,000 are supported"),
    ],
)
def test_other_spaces_are_refused(space, message):
    with pytest.raises(UsageError, match=message):
        ActionLayout(space)
