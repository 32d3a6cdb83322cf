import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from agents.callbacks import tensorboard_log
from agents.callbacks.summaries import histograms
from tests.callbacks.events import events, scalars
from tests.probes import AnySpaces, Counting
from tests.small import small

pytestmark = pytest.mark.usefixtures("eager")

SCALARS = {
    "actor_losses": "total_loss ppo_loss entropy_loss reg_loss",
    "critic_losses": "total_loss value_loss reg_loss",
    "optimizer": "actor_lr critic_lr",
    "env_metrics": "episode_score_per_step episode_score_per_episode avg_returns_per_step "
    "avg_advantages_per_step",
    "env_metrics_acts": "std_action_0_per_episode",
    "train": "kl clip_fraction entropy explained_variance steps_per_second",
    "evaluation": "return",
    "env_info": "time",
}
HISTOGRAMS = {
    "env_metrics": "returns_per_step advantages_per_step rewards_per_episode",
    "env_metrics_obs": "observation_0_per_episode observation_1_per_episode",
    "env_metrics_acts": "action_0_per_episode",
}


def tags(groups):
    return {f"{group}/{name}" for group, names in groups.items() for name in names.split()}


def test_every_promised_tag_is_there(tmp_path):
    keys = {"eval_interval": 16, "tb_log_graph": True, "reward_transform": lambda r: 10 * r}
    small(run_dir=tmp_path, environment=Counting, **keys).learn()
    reader = events(tmp_path)
    assert tags(SCALARS) <= reader.PluginTagToContent("scalars").keys()
    assert tags(HISTOGRAMS) == reader.PluginTagToContent("histograms").keys()
    assert b"gae_lambda" in reader.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    assert b"gamma = 0.99" in reader.Tensors("hyperparameters")[0].tensor_proto.string_val[0]
    assert {node.name.split("/")[0] for node in reader.Graph().node} >= {"actor", "critic"}
    found = scalars(tmp_path)
    assert found["env_metrics/episode_score_per_step"] == [(16, 6), (32, 6)]
    assert found["env_metrics/episode_score_per_episode"] == [(5, 6), (10, 6)]
    buckets = tf.make_ndarray(reader.Tensors("env_metrics/rewards_per_episode")[-1].tensor_proto)
    assert (buckets[0, 0], buckets[-1, 1], buckets[:, 2].sum()) == (1, 3, 3)


def test_thinning_loses_no_episode_and_wide_observations_are_capped(tmp_path, monkeypatch):
    monkeypatch.setattr(tensorboard_log, "_SCALARS_A_RUN", 2)
    wide = spaces.Box(-np.inf, np.inf, (100,))
    keys = {"environment": lambda: AnySpaces(wide, spaces.Discrete(3)), "clip_eplength": 1}
    small(run_dir=tmp_path, rollout=4, total_steps=16, **keys).learn()
    assert [step for step, _ in scalars(tmp_path)["env_metrics/episode_score_per_episode"]] == [
        8,
        16,
    ]
    histograms = events(tmp_path).PluginTagToContent("histograms")
    assert sum("observation_" in tag for tag in histograms) == 32
    assert "env_metrics_acts/action_0_per_episode" in histograms


def test_a_histogram_has_numpys_buckets():
    values = np.random.default_rng(0).normal(size=500)
    (entry,) = tf.compat.v1.Summary.FromString(histograms({"x": values})).value
    counts, edges = np.histogram(values, 30)
    np.testing.assert_allclose(
        tf.make_ndarray(entry.tensor), np.stack([edges[:-1], edges[1:], counts], 1)
    )
