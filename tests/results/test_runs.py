import numpy as np
import pytest

from agents.errors import UsageError
from agents.results import read_runs
from tests.results.stand_ins import write_run


def test_the_final_return_is_the_mean_of_the_last_tenths_episodes(tmp_path):
    write_run(tmp_path, [0] * 27 + [10, None, 50], ended=[1] * 27 + [3, 0, 1])
    (run,) = read_runs(tmp_path)
    assert (run.final(), run.step, run.finished) == (20, 3000, True)
    assert (run.until(2800).final(), run.until(2800).finished) == (6, True)
    assert not run.until(5000).finished


def test_without_an_episode_in_the_last_tenth_the_latest_counts(tmp_path):
    assert read_runs(write_run(tmp_path, [1, 7, None, None]))[0].final() == 7


def test_a_file_cut_at_any_byte_gives_only_values_that_were_written(tmp_path):
    file = write_run(tmp_path, [12.5, 345.25, -67.125]) / "progress.csv"
    whole, expected = file.read_bytes(), read_runs(tmp_path)[0].columns
    for size in range(len(whole)):
        file.write_bytes(whole[:size])
        columns = read_runs(tmp_path)[0].columns
        assert len(columns["step"]) >= whole[:size].count(b"\n") - 1
        for name, values in columns.items():
            known = ~np.isnan(values)
            np.testing.assert_array_equal(values[known], expected[name][: len(values)][known])


@pytest.mark.parametrize(
    "save",
    [
        lambda lines: ["\ufeff" + lines[0], *lines[1:], ""],
        lambda lines: lines,
        lambda lines: [",".join(f'"{cell}"' for cell in line.split(",")) for line in lines],
        lambda lines: [f"{line},," for line in [*lines, ",,,,,,,,"]],
        lambda lines: [lines[0], *lines[:0:-1], ""],
        lambda lines: [line.replace("345.25", "3.4525E+02") for line in lines],
    ],
    ids=["bom", "no last newline", "quotes", "empty cells", "sorted", "scientific"],
)
def test_a_file_from_a_spreadsheet_gives_the_same_result(tmp_path, save):
    file = write_run(tmp_path, [12.5, 345.25]) / "progress.csv"
    file.write_text("\n".join(save(file.read_text().splitlines())), "utf-8")
    assert read_runs(tmp_path)[0].final() == 345.25


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (",", ";", "separated by semicolons"),
        (",", "\t", "separated by tabs"),
        ("345.25", '"345,25"', "line 3 has '345,25' for episode_return"),
        ("200,", "0.200,", "line 3 has '0.200' for step"),
        ("step,iter", "My run\nstep,iter", "begins 'My run'"),
        ("200,", "100,", "line 3 repeats step 100"),
    ],
)
def test_or_a_message_that_names_the_cause(tmp_path, old, new, cause):
    file = write_run(tmp_path, [12.5, 345.25]) / "progress.csv"
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(UsageError, match=cause):
        read_runs(tmp_path)


def test_each_run_is_found_once(tmp_path):
    runs = [write_run(tmp_path / name, [1]) for name in ("a/b/c", "d")]
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [run.folder.resolve() for run in read_runs(tmp_path, runs[1])] == runs
