"""Exports public models from Hugging Face with `torch.onnx`, as case folders.

The inputs are seeded, and the expected outputs are those of ONNX Runtime without optimizations.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers

from .case import save_tensors

Inputs = dict[str, Any]


def tokens(count: int) -> Callable[[], Inputs]:
    return lambda: {
        "input_ids": torch.randint(1000, 20000, (1, count)),
        "attention_mask": torch.ones(1, count, dtype=torch.int64),
    }


def image(side: int) -> Callable[[], Inputs]:
    def make() -> Inputs:
        # Features of every size, as photographs have.
        layers = (torch.randn(1, 3, size, size) for size in (3, 7, 28, 112))
        resized = (torch.nn.functional.interpolate(x, side, mode="bilinear") for x in layers)
        return {"pixel_values": 0.5 * torch.stack(list(resized)).sum(0)}

    return make


def signal(name: str, *shape: int) -> Callable[[], Inputs]:
    return lambda: {name: 0.3 * torch.randn(*shape)}


@dataclass(frozen=True)
class Model:
    repository: str
    loader: str
    """A class of `transformers`."""
    inputs: Callable[[], Inputs]
    encoder_only: bool = False
    traced: bool = False
    """Whether it needs the older exporter, which traces a run."""


CLASSIFIER = "AutoModelForImageClassification"
MODELS = {
    "distilbert_sst2": Model(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
        tokens(64),
    ),
    "distilgpt2": Model("distilbert/distilgpt2", "AutoModelForCausalLM", tokens(32)),
    "e5_small": Model("intfloat/e5-small-v2", "AutoModel", tokens(256)),
    "t5_small_encoder": Model("google-t5/t5-small", "T5EncoderModel", tokens(64), traced=True),
    "mpnet_base": Model(
        "sentence-transformers/all-mpnet-base-v2", "AutoModel", tokens(64), traced=True
    ),
    "dinov2_small": Model("facebook/dinov2-small", "AutoModel", image(224)),
    "resnet_50": Model("microsoft/resnet-50", CLASSIFIER, image(224)),
    "swin_tiny": Model(
        "microsoft/swin-tiny-patch4-window7-224", CLASSIFIER, image(224), traced=True
    ),
    "whisper_tiny_encoder": Model(
        "openai/whisper-tiny", "AutoModel", signal("input_features", 1, 80, 3000), encoder_only=True
    ),
    "wav2vec2_base": Model(
        "facebook/wav2vec2-base-960h", "AutoModelForCTC", signal("input_values", 1, 32000)
    ),
}


def export(model: Model, inputs: Inputs, path: Path) -> None:
    network = getattr(transformers, model.loader).from_pretrained(model.repository).eval()
    network.config.use_cache = False
    if model.encoder_only:
        network = network.get_encoder()
    names = list(inputs)

    def first_output(*values: Any) -> Any:
        return forward(**dict(zip(names, values, strict=True)))[0]

    forward, network.forward = network.forward, first_output
    torch.onnx.export(
        network,
        tuple(inputs.values()),
        path,
        input_names=names,
        dynamo=not model.traced,
        opset_version=17 if model.traced else None,
        external_data=False,
        verbose=False,
    )


def save_case(folder: Path, inputs: Inputs) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    feeds = {each.name: np.asarray(inputs[each.name]) for each in session.get_inputs()}
    save_tensors(folder, "input", list(feeds.values()))
    save_tensors(folder, "output", session.run(None, feeds))


def make(name: str, root: Path) -> None:
    model = MODELS[name]
    torch.manual_seed(0)
    inputs = model.inputs()
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    export(model, inputs, folder / "model.onnx")
    save_case(folder, inputs)


if __name__ == "__main__":
    for name in sys.argv[2:] or MODELS:
        print(name, file=sys.stderr, flush=True)
        make(name, Path(sys.argv[1]))
