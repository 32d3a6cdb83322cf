import pytest

from agents.config.sources import load_config, parse_overrides
from agents.errors import UsageError

pytestmark = pytest.mark.usefixtures("in_tmp")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e5", 1e5),
        ("100_000", 100_000),
        ("true", True),
        ("False", False),
        ("None", None),
        ("(64,64)", (64, 64)),
        (" 0.5 ", 0.5),
        ("monte_carlo", "monte_carlo"),
        ("print('a=b')", "print('a=b')"),
    ],
)
def test_set_parses_values_and_runs_nothing(text, value):
    assert parse_overrides([f"key={text}"]) == {"key": value}


def test_a_folder_named_like_a_number_stays_text():
    assert parse_overrides(["log_dir=1e3"]) == {"log_dir": "1e3"}


def test_set_needs_a_key_and_a_value():
    with pytest.raises(UsageError, match="key=value"):
        parse_overrides(["gamma"])


@pytest.mark.parametrize(
    ("content", "source"),
    [
        (b"cfg = {'gamma': 1}\nother_cfg = {}", "my cfg.py"),
        (b"walk_cfg = {'gae_gamma': 1}", "my cfg.py"),
        (b"a_cfg = {}\nb_cfg = {'gamma': 1}", "my cfg.py:b"),
        (b"\xef\xbb\xbf# caf\xc3\xa9\r\ncfg = {'gamma': 1}\r\n", "my cfg.py"),
    ],
)
def test_a_users_file(in_tmp, content, source):
    (in_tmp / "my cfg.py").write_bytes(content)
    assert load_config(source) == {"gamma": 1}


@pytest.mark.parametrize(
    ("content", "source", "message"),
    [
        ("", "reaching_dto", "Did you mean 'reaching_dot'"),
        ("", "absent.py", "does not exist"),
        ("x = 1", "own.py", "Add a dict named cfg"),
        ("a_cfg = {}\nb_cfg = {}", "own.py", "--cfg own.py:a_cfg"),
        ("\ncfg = {'a': 1 / 0}", "own.py", "line 2, failed: ZeroDivisionError"),
        ("cfg = {", "own.py", "SyntaxError"),
    ],
)
def test_a_bad_source_is_named_with_its_fix(in_tmp, content, source, message):
    (in_tmp / "own.py").write_text(content)
    with pytest.raises(UsageError, match=message):
        load_config(source, "ppo")
