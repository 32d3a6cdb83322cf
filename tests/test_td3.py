import tensorflow as tf

from tests.small import small
from tests.test_ddpg import assert_follows_the_paper


def test_the_compiled_updates_are_the_papers():
    @tf.function(jit_compile=True, autograph=False)  # XLA has a generator of its own
    def smooth(action, seed):
        noise = tf.clip_by_value(0.7 * tf.random.stateless_normal(action.shape, seed), -0.6, 0.6)
        return tf.clip_by_value(action + noise, -1, 1)

    keys = {"target_noise": 0.7, "target_noise_clip": 0.6}
    assert_follows_the_paper("td3", keys, target_noise=smooth, delay=2)


def test_the_twins_start_apart():
    first, second = small("td3").critic([tf.ones((1, 3)), tf.ones((1, 2))])[0]
    assert first != second


def test_with_blocks_of_one_the_actor_still_learns_every_second_step(eager):
    agent = small("td3", block_steps=1, warmup_steps=0)
    losses = agent.learn().history["actor_losses/total_loss"]
    assert [loss is None for loss in losses] == [True, False, True, False]
    assert agent.actor_optimizer.iterations == 2
