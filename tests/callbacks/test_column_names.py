"""Whatever a figure is called, progress.csv can be resumed and read."""

import csv
from types import SimpleNamespace

import pytest

from agents.callbacks.csv_log import ProgressCsv
from agents.runs.progress_file import read_progress

NAMES = ["info/fill rate", "info/fill rate ", "info/ a", 'info/"a", b', "info/a\nb", "info/a\r"]
NAMES += ["info/", " own", "own", "info/a\0", "info/a\u2028"]
RESPELT = {"": "''", " ": "' '", "step ": "'step '", "info/\udc80": "info/\\udc80"}


def resume(folder, step, figures):
    """Add the row after `step`."""
    writer = ProgressCsv(folder, step)
    writer.set_model(SimpleNamespace(step=step + 1))
    writer.on_epoch_end(0, {"step": step + 1, "episodes": 1, "episode_return": 2.5, **figures})
    writer.close()
    return {name: x.tolist() for name, x in read_progress(folder / "progress.csv").items()}


@pytest.mark.parametrize("names", [NAMES, list(RESPELT)])
def test_each_name_keeps_one_column_through_resumes(tmp_path, names):
    for step in range(3):
        columns = resume(tmp_path, step, {name: index for index, name in enumerate(names)})
    expected = {RESPELT.get(name, name): [index] * 3 for index, name in enumerate(names)}
    assert dict(list(columns.items())[3:]) == expected


def test_a_file_that_has_a_name_with_and_without_its_space_resumes(tmp_path):
    header = ["step", "episodes", "episode_return", "info/fill rate", "info/fill rate "]
    with (tmp_path / "progress.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, [1, 1, 0, 0.25, ""], [2, 1, 0, "", 0.5]])
    columns = resume(tmp_path, 2, {"info/fill rate ": 0.75})
    assert columns["info/fill rate"][0] == 0.25 and columns["info/fill rate "][1:] == [0.5, 0.75]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_spaces_that_a_person_put_around_the_commas_are_not_part_of_a_name(tmp_path, newline):
    lines = ["step , episodes , episode_return , info/sold", "1 , 1 , 0 , 7", ""]
    (tmp_path / "progress.csv").write_bytes(newline.join(lines).encode())
    assert resume(tmp_path, 1, {"info/sold": 8})["info/sold"] == [7, 8]


def test_a_space_after_each_comma_leaves_a_names_own_space(tmp_path):
    (tmp_path / "progress.csv").write_text("step, episodes, episode_return, info/a \n1, 1, 0, 7\n")
    assert resume(tmp_path, 1, {"info/a ": 8})["info/a "] == [7, 8]
