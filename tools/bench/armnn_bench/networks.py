"""Makes five well-known networks, in f32 and int8, with seeded weights: nothing is downloaded."""

import contextlib
import io
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from .case import Tensor
from .oracle import case_from_model

ARCHITECTURES = {
    "mobilenet_v1": "MobileNet",
    "mobilenet_v2": "MobileNetV2",
    "mobilenet_v3_large": "MobileNetV3Large",
    "efficientnet_b0": "EfficientNetB0",
    "resnet_50": "ResNet50",
}


def build(architecture: str, samples: Tensor) -> Any:
    """An untrained network whose activations keep a usual size at every depth."""
    keras.utils.set_random_seed(1)
    extra = {"include_preprocessing": False} if "V3" in architecture else {}
    maker = getattr(keras.applications, architecture)
    # Some would otherwise leave the image's size open.
    image = keras.Input(samples.shape[1:], batch_size=1)
    network = maker(weights=None, input_tensor=image, classifier_activation=None, **extra)
    for norm in network.layers:
        if isinstance(norm, keras.layers.BatchNormalization):
            # A small spread around a positive mean keeps rounding from growing layer by layer.
            norm.set_weights([np.full(norm.gamma.shape, v) for v in (0.5, 0.6, 0.0, 1.0)])
            norm.momentum = 0.0
    network(samples, training=True)
    return network


def to_tflite(network: Any, calibration: Tensor | None) -> bytes:
    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    if calibration is not None:
        converter.representative_dataset = lambda: ([batch] for batch in calibration[:, None])
        converter.inference_input_type = converter.inference_output_type = tf.int8
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    with contextlib.redirect_stdout(io.StringIO()):
        return bytes(converter.convert())


def main(root: Path) -> None:
    samples = np.random.default_rng(1).uniform(-1, 1, (6, 224, 224, 3)).astype(np.float32)
    samples *= np.linspace(0.4, 1.0, 6, dtype=np.float32).reshape(6, 1, 1, 1)
    for name, architecture in ARCHITECTURES.items():
        network = build(architecture, samples)
        for kind, calibration in (("f32", None), ("int8", samples)):
            folder = root / f"{name}_{kind}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "model.tflite").write_bytes(to_tflite(network, calibration))
            case_from_model(folder / "model.tflite", folder, None)
            print(folder, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
