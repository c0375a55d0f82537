"""Trains the demo's digit classifier, and writes it as an int8 TFLite case folder.

Needs `pip install tensorflow-cpu ai-edge-litert`.
"""

import argparse
import json
from importlib.metadata import version
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from drawing import LABELS, SIZE, Image, as_text, draw, draw_many

TRAINING_IMAGES = 6000
CALIBRATION_IMAGES = 200
TEST_IMAGES = 1000


def train(rng: np.random.Generator) -> keras.Model:
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 1)),
            layers.Conv2D(8, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.DepthwiseConv2D(3, padding="same", activation="relu"),
            layers.Conv2D(16, 1, activation="relu"),
            layers.AveragePooling2D(2),
            layers.Flatten(),
            layers.Dense(len(LABELS), activation="softmax"),
        ]
    )
    # Smoothed labels keep the softmax from saturating, so that the runners-up have a score.
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.05)
    model.compile(keras.optimizers.Adam(0.005), loss)
    images, digits = draw_many(TRAINING_IMAGES, rng)
    model.fit(images, np.eye(len(LABELS))[digits], epochs=6, verbose=0)
    return model


def quantize(model: keras.Model, rng: np.random.Generator) -> bytes:
    """An int8 model with float input and output."""
    images, _ = draw_many(CALIBRATION_IMAGES, rng)
    # A fixed batch size spares the model the operators that would compute Flatten's shape.
    image = keras.Input((SIZE, SIZE, 1), batch_size=1, name="image")
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, model(image)))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([sample[None]] for sample in images)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    return bytes(converter.convert())


def classify(interpreter: Interpreter, image: Image) -> Image:
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None])
    interpreter.invoke()
    return np.array(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))


def write_case(folder: Path, model: bytes, seed: int, rng: np.random.Generator) -> None:
    reference = Interpreter(
        model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    reference.allocate_tensors()
    images, digits = draw_many(TEST_IMAGES, rng)
    accuracy = np.mean([classify(reference, image).argmax() for image in images] == digits)
    seven = draw("seven", rng)
    description = {
        "source": f"make_digits.py --seed {seed}, with TensorFlow {tf.__version__}",
        "oracle": f"LiteRT {version('ai-edge-litert')} BUILTIN_REF",
        "kind": "int8",
        "operators": sorted({op["op_name"] for op in reference._get_ops_details()}),
        "accuracy_on_new_drawings": float(accuracy),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.tflite").write_bytes(model)
    np.save(folder / "input_0.npy", seven[None])
    np.save(folder / "output_0.npy", classify(reference, seven))
    (folder / "labels.txt").write_text("\n".join(LABELS) + "\n")
    (folder / "case.json").write_text(json.dumps(description, indent=2) + "\n")
    print(as_text(seven))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "digits")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    keras.utils.set_random_seed(options.seed)
    tf.config.experimental.enable_op_determinism()
    tf.config.threading.set_intra_op_parallelism_threads(1)
    rng = np.random.default_rng(options.seed)
    write_case(options.out, quantize(train(rng), rng), options.seed, rng)


if __name__ == "__main__":
    main()
