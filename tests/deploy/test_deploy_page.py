import re
import runpy
import shlex
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from agents.export import main
from tests.shipping import episode_return, python_without, seasoned

PAGE = (Path(__file__).resolve().parents[2] / "docs" / "deploy.md").read_text(encoding="utf-8")
EXAMPLES = {
    section.partition("\n")[0]: code
    for section in PAGE.split("\n## ")
    for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL)
}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    """The page's export commands are run on a stand-in for its training run."""
    for module in ("tf2onnx", "onnxruntime", "ai_edge_litert"):
        pytest.importorskip(module)
    agent = seasoned(environment="Pendulum-v1")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("page"))
        agent.save_model("run").rename("run/models/last")
        for arguments in re.findall(r"^python -m agents\.export (.*)$", PAGE, re.MULTILINE):
            assert main(shlex.split(arguments)) == 0
        yield agent


@pytest.mark.parametrize("title", [title for title in EXAMPLES if title != "ONNX"])
def test_an_example_gives_the_agents_action(agent, title):
    Path("example.py").write_text(EXAMPLES[title])
    names = runpy.run_path("example.py")
    expected = agent.act(names["observation"])
    np.testing.assert_allclose(names["action"], expected, atol=1e-5, strict=True)


def test_the_onnx_example_earns_the_agents_return_without_this_package(agent):
    result = python_without(["agents", "tensorflow", "keras", "h5py", "onnx"], EXAMPLES["ONNX"])
    assert result.returncode == 0, result.stderr
    expected = episode_return(agent.policy(), gymnasium.make("Pendulum-v1"), seed=0)
    assert float(result.stdout) == pytest.approx(expected, rel=1e-4)
