"""Makes five well-known networks, in f32 and int8, with seeded weights: nothing is downloaded."""

import contextlib
import io
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from .case import Tensor, save_tensors
from .oracle import litert_outputs

ARCHITECTURES = {
    "mobilenet_v1": "MobileNet",
    "mobilenet_v2": "MobileNetV2",
    "mobilenet_v3_large": "MobileNetV3Large",
    "efficientnet_b0": "EfficientNetB0",
    "resnet_50": "ResNet50",
}
SIDE = 224


def make_images(rng: np.random.Generator, count: int) -> Tensor:
    """Between -1 and 1, with features of every size, as photographs have."""
    layers = (rng.normal(size=(count, side, side, 3)) for side in (1, 3, 7, 28, 112))
    total = sum(tf.image.resize(layer, (SIDE, SIDE)).numpy() for layer in layers)
    return np.asarray(np.tanh(0.4 * total), np.float32)


def branch_ends(network: Any) -> set[str]:
    """The name of the layer that ends each residual branch: the later input of a sum."""
    place = {layer.name: index for index, layer in enumerate(network.layers)}

    def source(tensor: Any) -> str:
        layer = tensor._keras_history.operation
        return source(layer.input) if isinstance(layer, keras.layers.Dropout) else str(layer.name)

    sums = (layer for layer in network.layers if isinstance(layer, keras.layers.Add))
    return {max(map(source, layer.input), key=place.__getitem__) for layer in sums}


def build(architecture: str, rng: np.random.Generator, samples: Tensor) -> Any:
    """An untrained network whose activations keep a usual size at every depth.

    Its weights are bell-shaped, as trained ones are. That matters, since the speed of exact
    int8 products depends on the sizes of their weights and inputs.
    """
    extra = {"include_preprocessing": False} if "V3" in architecture else {}
    maker = getattr(keras.applications, architecture)
    # Some would otherwise leave the image's size open.
    image = keras.Input(samples.shape[1:], batch_size=1)
    network = maker(weights=None, input_tensor=image, classifier_activation=None, **extra)
    quiet = branch_ends(network)
    for layer in network.layers:
        match layer:
            case keras.layers.BatchNormalization():
                # Positive means and quiet branches keep rounding from growing layer by layer.
                size, count = 0.3 if layer.name in quiet else 1.0, layer.gamma.shape
                layer.gamma.assign(size * rng.uniform(0.6, 1.0, count))
                layer.beta.assign(size * rng.normal(0.8, 0.3, count))
                layer.momentum = 0.0
            case keras.layers.Dropout():
                layer.rate = 0.0
            case keras.layers.Conv2D() | keras.layers.DepthwiseConv2D() | keras.layers.Dense():
                kernel, *biases = layer.get_weights()
                is_depthwise = isinstance(layer, keras.layers.DepthwiseConv2D)
                terms = kernel.size / kernel.shape[-2 if is_depthwise else -1]
                kernel = rng.normal(0.0, (2 / terms) ** 0.5, kernel.shape)
                layer.set_weights([kernel, *(rng.normal(0.0, 0.1, own.shape) for own in biases)])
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


def as_input(model: Path, image: Tensor) -> Tensor:
    scale, zero_point = Interpreter(model_path=str(model)).get_input_details()[0]["quantization"]
    if scale == 0:
        return image
    return np.asarray((np.rint(image / scale) + zero_point).clip(-128, 127), np.int8)


def main(root: Path) -> None:
    for name, architecture in ARCHITECTURES.items():
        rng = np.random.default_rng(1)
        images = make_images(rng, 9)
        # EfficientNet scales its own pixels.
        images = 127.5 * (images + 1) if "Efficient" in architecture else images
        image, samples = images[:1], images[1:]
        network = build(architecture, rng, samples)
        for kind, calibration in (("f32", None), ("int8", samples)):
            folder = root / f"{name}_{kind}"
            folder.mkdir(parents=True, exist_ok=True)
            model = folder / "model.tflite"
            model.write_bytes(to_tflite(network, calibration))
            inputs = [as_input(model, image)]
            save_tensors(folder, "input", inputs)
            save_tensors(folder, "output", litert_outputs(model, inputs))
            print(folder, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
