"""Keras' global settings, some of which no agent can work under."""

import keras

from agents.errors import UsageError


def check_keras_settings(reads_images: bool) -> None:
    """`reads_images` says that the user's own layers get images."""
    if (floatx := keras.config.floatx()) != "float32":
        raise UsageError(
            f"Keras' floatx is {floatx}, and agents work in float32. Call "
            "keras.config.set_floatx('float32'), or change it in ~/.keras/keras.json."
        )
    if (policy := keras.config.dtype_policy().name) != "float32":
        raise UsageError(
            f"Keras' dtype policy is {policy}, and agents work in float32, without mixed "
            "precision. Call keras.config.set_dtype_policy('float32')."
        )
    if reads_images and keras.config.image_data_format() != "channels_last":
        raise UsageError(
            "Keras' image_data_format is channels_first, and networks get images with their "
            "channels last. Call keras.config.set_image_data_format('channels_last')."
        )
