"""No file of ours gets a secret, and what needs one asks for it again."""

import functools
import json
import os
import shutil
import zipfile
from pathlib import Path

import pytest

from agents import PPOAgent, evaluate, export
from agents.cli.train import main as train
from agents.config.secrets import HIDDEN, without_secrets
from agents.config.stored import differs, record_value
from agents.errors import UsageError
from tests.corridor import Corridor, Widened
from tests.small import small, small_cfg

SECRET = "hunter2"
HERE = "tests.config.test_secrets"


class Guarded(Corridor):
    password = None

    def __init__(self, api_key, **others):
        assert api_key == SECRET and HIDDEN not in repr(others)
        super().__init__()


def signed(env, token):
    assert token == SECRET
    return Widened(env)


@pytest.mark.parametrize(
    "holding",
    [
        lambda x: {"api_key": x},
        lambda x: {"env_kwargs.OPENAI_API_KEY": x},
        lambda x: {"db": [{"dbPassword": x}]},
        lambda x: {"headers": {"X-Api-Key": x}},
        lambda x: {"headers": [("Authorization", f"Bearer {x}")]},
        lambda x: {"headers": [f"Authorization: Bearer {x}"]},
        lambda x: {"auth": ("me", x)},
        lambda x: {"hf_token": x.encode()},
        lambda x: {"vendor_key": 4 * x},
        lambda x: {"passcode": sum(x.encode())},
        lambda x: {"url": f"postgres://me:p@/{x}@host:5432/db"},
        lambda x: {"url": Path(f"share/password={x}")},
        lambda x: {"url": f"https://host/feed?size=3&access_token={x}&b=1"},
        lambda x: {"dsn": f"host=here password={x}"},
        lambda x: {"dsn": f"host=here password='two {x}'"},
        lambda x: {"options": json.dumps({"secret": x}, separators=(",", ":"))},
        lambda x: {"command": ["simulator", "--token", x]},
        lambda x: functools.partial(Guarded, api_key=x),
        lambda x: functools.partial(Guarded, x),
        lambda x: functools.partial(Guarded, db={"password": x}, url=f"ftp://me:{x}@host"),
        lambda x: lambda: Guarded(api_key=x),
        lambda x: lambda password=x: Corridor(),
        lambda x: lambda: Corridor(headers={"Authorization": f"Bearer {x}"}),
    ],
)
def test_no_record_or_fingerprint_depends_on_a_secret(holding):
    one, other = (record_value(holding(x)) for x in (SECRET, "letmein3"))
    assert one == other


def test_a_secret_that_is_written_into_a_function_is_left_out_and_the_rest_is_not():
    first = record_value(lambda: Guarded(api_key="hunter2", level="easy"))
    assert first == record_value(lambda: Guarded(api_key="letmein", level="easy"))
    assert differs(first, record_value(lambda: Guarded(api_key="hunter2", level="hard")))


def test_what_only_sounds_like_a_secret_is_kept():
    plain = {"max_tokens": 5, "key_size": 3, "token": 7, "obs_key": "image", "eos_token": "</s>"}
    plain |= {"use_auth": True, "password": None, "api_key_file": "~/key", "tokenizer": "bpe"}
    plain |= {"url": "https://host:8080/@me", "keys": ["token", "x"], "bypass": "a", "author": "b"}
    plain |= {"env_wrappers": [("site.auth:Auth", {"size": 1}), "my.secrets:Wrapper"]}
    assert without_secrets(plain) == plain


def every_byte(*folders):
    for file in (x for folder in folders for x in Path(folder).rglob("*") if x.is_file()):
        yield file, file.read_bytes()
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                yield from ((file / name, archive.read(name)) for name in archive.namelist())


def assert_nowhere(*folders):
    forms = [SECRET.encode(code) for code in ("utf-8", "utf-32-le")]  # NumPy's text is the second
    files = dict(every_byte(*folders, os.environ["XDG_STATE_HOME"]))
    assert len(files) > 10
    assert [file for file, content in files.items() if any(x in content for x in forms)] == []


KEYS = {
    "environment": f"{HERE}:Guarded",
    "env_kwargs": {"api_key": SECRET, "max_tokens": 5},
    "eval_env_kwargs": {"url": f"redis://me:{SECRET}@host"},
    "env_wrappers": [(f"{HERE}:signed", {"token": SECRET})],
    "env_schedules": {"password": SECRET},
}


def test_no_file_holds_a_secret_and_each_command_asks_for_it(eager, in_tmp, capsys, caplog):
    with small(run_dir="run", **KEYS, eval_interval=16, eval_episodes=1) as agent:
        agent.learn()
        agent.save("agent.keras")
    assert export.main(["run", "--format", "savedmodel", "--out", "out"]) == 0
    assert json.loads(Path("run/config.json").read_text())["env_kwargs"]["max_tokens"] == 5
    for opening in (PPOAgent.resume, PPOAgent.load):
        with pytest.raises(UsageError, match=r"env_kwargs\.api_key.*--env-arg api_key=VALUE"):
            opening("run")
    assert evaluate.main(["run"]) == 2 and "--env-arg api_key=" in capsys.readouterr().err
    again = ["--env-arg", f"api_key={SECRET}", "--wrapper", f"{HERE}:signed(token={SECRET!r})"]
    assert evaluate.main(["run", "--as-trained", *again]) == 0
    caplog.clear()
    with PPOAgent.resume("run", KEYS, quiet=True) as resumed:
        resumed.learn(48)
        assert resumed.call_envs("password") == [SECRET]
    assert not caplog.text
    assert_nowhere(in_tmp)
    marks = [x for _, x in every_byte(Path(os.environ["XDG_STATE_HOME"], "keras-agents/trusted"))]
    assert marks and not any(marks)


def test_the_config_file_gives_it_again_and_leaves_other_arguments_alone(eager, in_tmp):
    wrappers = [*KEYS["env_wrappers"], "tests.corridor:Widened"]
    Path("mine.py").write_text(f"cfg = {small_cfg(**KEYS | {'env_wrappers': wrappers})}")
    assert train("ppo", ["--cfg", "mine.py", "--env-arg", "max_tokens=9", "--run-dir", "run"]) == 0
    for agent in (PPOAgent.resume("run"), PPOAgent.load("run")):
        assert agent.config.env_kwargs == {"api_key": SECRET, "max_tokens": 9}
    assert evaluate.main(["run"]) == 0


def test_a_group_of_seeds_keeps_no_secret_and_asks_for_it(eager, in_tmp, capsys):
    sets = [f"--set={k}={v}" for k, v in small_cfg(environment=KEYS["environment"]).items()]
    key = ["--env-arg", f"api_key={SECRET}"]
    assert train("ppo", [*sets, *key, "--seeds", "0", "--run-dir", "group"]) == 0
    assert train("ppo", ["--resume", "group"]) == 2 and "api_key" in capsys.readouterr().err
    assert_nowhere(in_tmp)


def test_an_old_runs_secret_is_not_written_again(eager, in_tmp):
    keys = {name: KEYS[name] for name in ("environment", "env_kwargs")}
    small(run_dir="old", **keys).learn()
    for file in Path("old").rglob("*.json"):
        document = json.loads(file.read_text().replace(HIDDEN, SECRET))
        source = {"name": "gone.py", "keys": keys}
        file.write_text(json.dumps(document | {"format_version": 3, "source": source}))
    assert export.main(["old", "--format", "savedmodel", "--out", "out"]) == 0
    assert SECRET not in Path("out.json").read_text()
    shutil.rmtree("old/models")
    PPOAgent.resume("old", {"env_kwargs.api_key": SECRET}, quiet=True).learn(48)
    assert_nowhere(in_tmp)


def test_a_config_copied_from_a_run_does_not_pass_the_stand_in_for_the_secret():
    with pytest.raises(UsageError, match="env_kwargs holds <secret>"):
        small(env_kwargs={"api_key": HIDDEN})
