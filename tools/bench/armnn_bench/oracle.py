"""Makes a case of a bare model: seeded inputs, and outputs from a peer's plainest kernels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from .case import Case, CaseError, Tensor, model_format, save_tensors
from .peers import litert_interpreter, onnx_session

ONNX_TYPE_ALIASES = {"float": "float32", "double": "float64"}


def sample_input(rng: np.random.Generator, shape: Sequence[int], dtype: np.dtype[Any]) -> Tensor:
    if dtype.kind == "f":
        return rng.uniform(-1.0, 1.0, shape).astype(dtype)
    if dtype.kind in "iu" and dtype.itemsize <= 2:
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    # Wider integers are mostly indices or masks, for which 0 and 1 are valid.
    return rng.integers(0, 2, shape).astype(dtype)


def litert_reference(model: Path, rng: np.random.Generator) -> tuple[list[Tensor], list[Tensor]]:
    inputs = [
        sample_input(rng, declared["shape"].tolist(), np.dtype(declared["dtype"]))
        for declared in Interpreter(model_path=str(model)).get_input_details()
    ]
    return inputs, litert_outputs(model, inputs)


def litert_outputs(model: Path, inputs: list[Tensor]) -> list[Tensor]:
    interpreter = litert_interpreter(model, inputs, OpResolverType.BUILTIN_REF)
    interpreter.invoke()
    return [interpreter.get_tensor(out["index"]) for out in interpreter.get_output_details()]


def onnx_reference(model: Path, rng: np.random.Generator) -> tuple[list[Tensor], list[Tensor]]:
    session = onnx_session(model, optimize=False)
    inputs = {}
    for declared in session.get_inputs():
        element = declared.type.removeprefix("tensor(").removesuffix(")")
        shape = [size if isinstance(size, int) else 1 for size in declared.shape]
        dtype = np.dtype(ONNX_TYPE_ALIASES.get(element, element))
        inputs[declared.name] = sample_input(rng, shape, dtype)
    return list(inputs.values()), session.run(None, inputs)


REFERENCES = {"tflite": litert_reference, "onnx": onnx_reference}


def case_from_model(model: Path, scratch: Path, atol: float | None) -> Case:
    """The case's tensors are written into `scratch`."""
    reference = REFERENCES.get(model_format(model))
    if reference is None:
        raise CaseError(f"{model} is neither a .tflite nor an .onnx file")
    try:
        inputs, outputs = reference(model, np.random.default_rng(0))
    except Exception as error:  # The peers' exceptions have no narrower common base.
        raise CaseError(f"the reference kernels cannot run it: {error}") from error
    return Case(
        name=str(model),
        model=model,
        inputs=save_tensors(scratch, "input", inputs),
        outputs=save_tensors(scratch, "output", outputs),
        atol=[atol] * len(outputs),
    )
