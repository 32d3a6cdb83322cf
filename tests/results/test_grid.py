import json
from pathlib import Path

import pytest

from agents.evaluate import main
from agents.results import grid

COUNTING = ["tests.results.test_grid:still", "--env", "tests.probes:Counting"]


def still(observation):
    return [0.0]


def swinging(observation):
    return [1.0 if observation[0] % 2 else -0.5]


def test_every_cell_is_played_and_the_worst_is_named(in_tmp, capsys):
    axes = ["--grid", "length=4,2", "--grid", "ending=terminated,truncated"]
    flags = [*COUNTING, *axes, "--against", "tests.results.test_grid:swinging"]
    assert main([*flags, "--json", "--plot", "grid.png"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert [x["mean_return"] for x in found["grid"]] == [10, 10, 3, 3]
    assert found["grid"][1]["env_kwargs"] == {"length": 4, "ending": "truncated"}
    assert [found["grid"][0]["against"]["mean_action_change"], found["worst"]["length"]] == [1.5, 2]
    assert main(flags) == 0 and Path("grid.png").is_file()
    assert "The worst cell is length=2, ending=terminated." in capsys.readouterr().out


def test_a_cell_over_its_limit_is_worse_than_a_low_return():
    cells = [
        {"mean_return": r, "costs": {"c": {"mean": c, "limit": 5}}} for r, c in ((1, 4), (9, 6))
    ]
    assert grid.worst(cells) is cells[1]
    assert grid.axis("size = (1,2), (3,4),") == ("size", [(1, 2), (3, 4)])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--grid", "lenght=1,2"], "no argument 'lenght'. Did you mean 'length'"),
        (["--grid", "length=1", "--grid", "length=2"], "names length twice"),
        (["--plot", "a.png"], "Add --grid"),
    ],
)
def test_a_bad_grid_is_named(in_tmp, capsys, flags, message):
    assert main([*COUNTING, *flags]) == 2
    assert message in capsys.readouterr().err
