"""Tables as people save them, and where one row leads to the next."""

import dataclasses
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest

from agents.errors import UsageError
from agents.fit import main
from agents.fitted.log import Columns, read_log
from agents.fitted.rows import Rows
from agents.system import memory
from tests.fitted.heater import logged

COLUMNS = Columns(("T", "P"), ("valve",), "profit", time="time")
HEADER = ["time", "T", "P", "valve", "profit"]
START = datetime(2025, 3, 12, 22)


def cells(date="%Y-%m-%d %H:%M:%S", number=str, start=START):
    """Hourly, with a gap after the fourth row."""
    hours = [0, 1, 2, 3, *range(7, 43)]
    return [
        [
            f"{start + timedelta(hours=hour):{date}}",
            *map(number, (i + 0.25, 1000.5 + i, 2 * i, -i / 2)),
        ]
        for i, hour in enumerate(hours)
    ]


def saved(folder, rows, mark=",", header=HEADER, above="", **how):
    text = above + "".join(mark.join(row) + "\n" for row in [header, *rows])
    (path := folder / "log [1].csv").write_text(text, **{"encoding": "utf-8"} | how)
    return path


def assert_same_log(one, other):
    np.testing.assert_equal(*(dataclasses.astuple(x)[2:] for x in (one, other)))


def test_a_row_leads_to_the_next_unless_there_is_a_gap_or_a_bad_cell(tmp_path):
    rows = cells()
    rows[10][2], rows[20][3], rows[30][4] = "Bad", "", "NaN"
    log = read_log(saved(tmp_path, rows), COLUMNS)
    numbers = log.action[:, 0] / 2
    assert numbers.tolist() == [x for x in range(40) if x not in (10, 20, 30)]
    assert (log.earned[:, 0] == -numbers / 2).all() and (
        log.observation[:, 0] == numbers + 0.25
    ).all()
    assert numbers[log.is_last].tolist() == [3, 9, 19, 29, 39]
    is_known = ~np.isnan(log.next_observation[:, 0])
    assert numbers[~is_known].tolist() == [3, 9, 39]
    assert (log.next_observation[is_known] == log.observation[is_known] + 1).all()
    assert "1 in P, 1 in valve, 1 in reward" in log.remarks[0] and "1 gaps" in log.remarks[1]


def test_a_row_whose_cells_have_slipped_is_refused(tmp_path):
    rows = cells()
    rows[5][1] = "5,25"
    with pytest.raises(UsageError, match=r"Row 6 of .* more cells than the header"):
        read_log(saved(tmp_path, rows), COLUMNS)


def german(x):
    return f"{x:,}".translate(str.maketrans(".,", ",."))


FORMS = {
    "tabs": {"rows": cells(), "mark": "\t"},
    "semicolons and decimal commas": {"rows": cells("%d.%m.%Y %H:%M", german), "mark": ";"},
    "thousands": {"rows": cells(number=lambda x: f'"{x:,}"')},
    "a BOM and CRLF": {"rows": cells(), "encoding": "utf-8-sig", "newline": "\r\n"},
    "a title": {"rows": cells(), "above": "Export of line 3\n\n"},
    "notes above, and a line of spaces": {"rows": cells(), "above": "Site: 3\r\nBy,export\n   \n"},
    "a padded title": {"rows": cells(), "above": "Export of line 3,,,,\n,,,,\n"},
    "a title, with decimal commas": {
        "rows": cells(number=german),
        "mark": ";",
        "above": "Line 3\n",
    },
    "other case": {"rows": cells(), "header": ["Time", "t", " p ", "VALVE", "Profit"]},
    "newest first": {"rows": cells()[::-1]},
    "month first": {"rows": cells("%m/%d/%Y %I:%M %p")},
    "day first": {"rows": cells("%d/%m/%y %H:%M")},
    "named months": {"rows": cells("%d-%b-%Y %H:%M:%S")},
    "with a zone": {"rows": cells("%Y-%m-%dT%H:%M:%SZ")},
}


@pytest.mark.parametrize("form", FORMS)
def test_another_form_gives_the_same_log(tmp_path, form):
    clean = read_log(saved(tmp_path, cells()), COLUMNS)
    assert_same_log(read_log(saved(tmp_path, **FORMS[form]), COLUMNS), clean)


def test_so_do_parquet_a_data_frame_and_a_function_for_the_reward(tmp_path):
    clean = read_log(path := saved(tmp_path, cells()), COLUMNS)
    frame = pd.read_csv(path, parse_dates=["time"]).iloc[::-1]
    duckdb.from_df(frame).write_parquet(str(tmp_path / "log.parquet"))
    paid = dataclasses.replace(COLUMNS, reward=lambda table: -table["valve"] / 4)
    for source in (frame, tmp_path / "log.parquet"):
        for columns in (COLUMNS, paid):
            assert_same_log(read_log(source, columns), clean)


def test_units_that_are_interleaved_and_an_hour_that_comes_twice_are_kept_apart():
    table = {"unit": ["a", "b"] * 5, "time": np.repeat([0, 1, 2, 2, 3], 2), "x": np.arange(10)}
    log = read_log(table | {"u": np.ones(10)}, Columns(("x",), ("u",), "x", None, "time", "unit"))
    assert log.observation[:, 0].tolist() == [0, 2, 8, 1, 3, 9]
    np.testing.assert_equal(log.next_observation[:, 0], [2, np.nan, np.nan, 3, np.nan, np.nan])


@pytest.mark.parametrize(
    ("values", "choices"),
    [([3, 5, 3], [3, 4, 5]), ([0, 50, 0], [0, 50]), (["a", "b", "a"], ["a", "b"])],
)
def test_choices(values, choices):
    log = read_log({"x": [1, 2, 3], "u": values}, Columns(("x",), ("u",), "x", discrete=True))
    assert log.choices == choices and [choices[int(x)] for x in log.action[:, 0]] == values


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (
            {"rows": cells("%d/%m/%Y %H:%M", start=datetime(2025, 3, 4))},
            "'04/03/2025 00:00', may have the day",
        ),
        (
            {"rows": cells(number=lambda x: "1,250"), "mark": ";"},
            "Row 1 of the column 'T', '1,250', may",
        ),
        ({"rows": cells(number=lambda x: f"{x} bar")}, "'0.25 bar', is not a number"),
        ({"rows": cells(), "header": [*HEADER[:3], "valves", "profit"]}, "Did you mean 'valves'"),
        ({"rows": cells()}, "too few rows: 38"),
        ({"rows": []}, "no rows"),
        ({"rows": cells(), "encoding": "utf-16"}, "UTF-8"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_with_the_reason(in_tmp, capsys, form, message):
    flags = ["--observe", "T,P", "--act", "valve", "--reward", "profit", "--time", "time"]
    assert main([str(saved(in_tmp, **form)), *flags, "--out", "plant"]) == 2
    assert message in capsys.readouterr().err and not (in_tmp / "plant").exists()


def test_so_are_an_action_that_never_varies_and_a_table_past_the_memory(tmp_path, monkeypatch):
    columns = Columns(("T",), ("valve",), "profit")
    with pytest.raises(UsageError, match="'valve' never varies"):
        Rows(read_log(logged(40) | {"valve": np.ones(1000)}, columns))
    monkeypatch.setattr("agents.fitted.table._BYTES_A_CELL", 1e15)
    with pytest.raises(memory.TooLarge):
        read_log(saved(tmp_path, cells()), columns)


@pytest.mark.parametrize(("delay", "lags"), [(0, 0), (2, 2)])
def test_past_rows_are_read_where_they_predict_and_whole_episodes_are_held_out(delay, lags):
    rows = Rows(
        read_log(logged(delay=delay), Columns(("T",), ("valve",), "profit", episode="batch"))
    )
    assert (rows.lags, rows.length, len(rows.starts)) == (lags, 25, 160)
    assert set(rows.is_held.reshape(160, 25).sum(axis=1)) == {0, 25}
    assert not rows.states[rows.starts, 1 + lags :].any(), "no action of the episode before"


def test_a_recording_is_a_log_too(tmp_path):
    seen, ends = (
        np.arange(6.0)[:, None],
        {"terminations": [0, 0, 1, 0, 0, 0], "truncations": [0] * 5 + [1]},
    )
    np.savez(tmp_path / "a.npz", observations=seen, actions=[0, 1] * 3, rewards=-seen[:, 0], **ends)
    log = read_log(tmp_path / "a.npz", Columns())
    np.testing.assert_equal(log.next_observation[:, 0], [1, 2, np.nan, 4, 5, np.nan])
    assert log.choices == [0, 1] and log.terminated.tolist() == ends["terminations"]
