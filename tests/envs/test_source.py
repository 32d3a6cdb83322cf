import gymnasium
import pytest

from agents.envs.source import EnvSource
from agents.errors import UsageError
from tests.probes import Drift


def test_a_module_is_found_in_the_working_directory(in_tmp):
    (in_tmp / "found_here.py").write_text("from tests.probes import Drift as make")
    with EnvSource("found_here:make").make() as env:
        assert isinstance(env.unwrapped, Drift)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ("CartPole", "Did you mean 'CartPole-v1'"),
        ("Pendulun-v1", "Did you mean 'Pendulum-v1'"),
        ("absent_module:make", "run from the folder that holds it"),
        ("tests.probes:Drif", "Did you mean 'Drift'"),
        ("tests.probes:Faulty", "Give its arguments with --env-arg"),
        (lambda: [gymnasium.make("CartPole-v1")], "gave a list"),
    ],
)
def test_a_bad_environment_is_named_with_its_fix(in_tmp, environment, message):
    with pytest.raises(UsageError, match=message), EnvSource(environment).make():
        pass


def test_a_plain_id_is_never_compiled():
    for name, is_compiled in [("CartPole-v1", False), ("agents/CartPole-v1", True)]:
        with (source := EnvSource(name)).make() as env:
            assert (source.compiled_form(env) is not None) == is_compiled
