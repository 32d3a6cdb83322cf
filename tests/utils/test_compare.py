import json
import subprocess
import sys

import numpy as np
import pytest

from agents.results import compare, read_runs
from tests.results.stand_ins import write_group, write_run
from utils.compare import main
from utils.plot import draw


def test_json_has_each_groups_statistics_and_needs_no_tensorflow(tmp_path):
    write_group(tmp_path / "a", [1, 2, 3, 4, 90], gamma=0.9)
    write_group(tmp_path / "b", [0, 3])
    script = (
        "import sys, utils.compare; status = utils.compare.main(sys.argv[1:]); "
        "sys.exit(status or not {'tensorflow', 'ray'}.isdisjoint(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path, "--json"], capture_output=True, check=True
    )
    many, few = json.loads(done.stdout)
    assert [many[key] for key in ("name", "runs", "mean", "iqm")] == ["ppo gamma=0.9", 5, 20, 3]
    assert many["low"] < 3 < many["high"]
    assert many["beats"] == {"ppo gamma=0.99": 0.75}
    assert (few["low"], few["high"]) == (None, None)
    assert b"Too few seeds" in done.stderr


def test_unfinished_runs_are_named_and_can_be_met_at_one_step(tmp_path, capsys):
    write_run(tmp_path / "long", [1, 3, 100])
    write_run(tmp_path / "short", [1, 5], seed=1, total_steps=300)
    assert main([str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "200 to 300" in printed and "52.50" in printed and "--at 200" in printed
    main([str(tmp_path), "--at", "200"])
    printed = capsys.readouterr().out
    assert "4.000" in printed and "Unfinished" not in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["empty"], "no run in or under empty"),
        (["absent"], "absent is not a folder"),
        (["run", "--column", "episode_retrun"], "Did you mean 'episode_return'"),
        (["run", "--plot", "curves.txt"], "names no image format"),
    ],
)
def test_bad_usage(in_tmp, capsys, arguments, message):
    (in_tmp / "empty").mkdir()
    write_run(in_tmp / "run", [1])
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("by", "end"), [("step", 300), ("wall_seconds", 6)])
def test_a_plot_has_a_band_up_to_the_shortest_run_and_the_cost_limit(tmp_path, by, end):
    for seed, (rows, score) in enumerate([(3, 1), (5, 2), (5, 6)]):
        write_run(
            tmp_path / str(seed),
            [score] * rows,
            [7] * rows,
            seed=seed,
            total_steps=500,
            cost_limit=25,
        )
    returns, costs = draw(compare(read_runs(tmp_path)), by).axes
    assert returns.lines[0].get_xdata()[-1] == end
    np.testing.assert_allclose(returns.lines[0].get_ydata(), 3)
    assert set(returns.collections[0].get_paths()[0].vertices[:, 1]) == {1, 6}
    np.testing.assert_allclose(costs.lines[0].get_ydata(), 7)
    assert list(costs.lines[-1].get_ydata()) == [25, 25]


def test_a_name_stays_text_in_the_table_and_the_plot(tmp_path, capsys):
    write_group(tmp_path / "a", [1], activation=r"a|$\b$")
    write_group(tmp_path / "b", [2], activation="tanh")
    assert main([str(tmp_path), "--plot", str(tmp_path / "new" / "curves.svg")]) == 0
    assert r"activation=a\|$\b$" in capsys.readouterr().out
    assert r"activation=a|$\b$" in (tmp_path / "new" / "curves.svg").read_text()


def test_a_long_legend_covers_nothing_and_leaves_the_curves_their_room(tmp_path):
    for index in range(10):
        keys = {f"a_rather_long_key_{number}": index for number in range(5)}
        write_run(tmp_path / str(index), [0, index], **keys)
    figure = draw(compare(read_runs(tmp_path)), "step")
    figure.draw_without_rendering()
    curves, legend = figure.axes[0].bbox, figure.axes[1].get_legend().get_window_extent()
    assert curves.height > 2.5 * figure.dpi
    assert 0 < legend.y0 < legend.y1 < curves.y0 and legend.x1 < figure.bbox.x1
