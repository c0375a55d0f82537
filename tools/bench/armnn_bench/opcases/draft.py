"""A one-operator TFLite model with random tensors, written through LiteRT's own schema classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..case import Tensor

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class Element:
    """A NumPy type name, with the scales and zero point of a quantized tensor."""

    dtype: str
    scales: Sequence[float] = ()
    zero: int = 0
    axis: int = 0

    @property
    def scale(self) -> float:
        return self.scales[0] if self.scales else 1.0


class Draft:
    """Each method that adds a tensor gives its index."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.inputs: list[Tensor] = []
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.inputs = [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers = [schema.BufferT()]

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.number(0, len(choices) - 1)]

    def number(self, least: int, greatest: int) -> int:
        return int(self.rng.integers(least, greatest, endpoint=True))

    def shape(self, rank: int, greatest: int = 7) -> list[int]:
        return [self.number(1, greatest) for _ in range(rank)]

    def element(self, dtype: str, span: float = 4.0) -> Element:
        """8 and 16 bits are quantized to about `span` either way, some by powers of two."""
        if dtype not in ("int8", "uint8", "int16"):
            return Element(dtype)
        limits = np.iinfo(dtype)
        scale = span * self.rng.uniform(0.4, 2.5) / (limits.max - limits.min) * 2
        if self.number(0, 4) == 0:
            scale = 2.0 ** round(np.log2(scale))
        zero = 0 if dtype == "int16" else (limits.min + limits.max) // 2 + self.number(-60, 60)
        return Element(dtype, [float(np.float32(scale))], zero)

    def values(self, element: Element, shape: Sequence[int], positive: bool = False) -> Tensor:
        if element.dtype == "bool":
            return np.asarray(self.rng.random(shape) < 0.5)
        if element.dtype.startswith("float"):
            return np.asarray(self.rng.uniform(0.1 if positive else -3, 3, shape), element.dtype)
        limits = np.iinfo(element.dtype)
        least, greatest = (limits.min, limits.max) if element.scales else (max(limits.min, -9), 9)
        least = element.zero + 1 if positive else least
        return np.asarray(self.rng.integers(least, greatest, shape, endpoint=True), element.dtype)

    def tensor(self, element: Element, shape: Sequence[int] = (), variable: bool = False) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type, tensor.isVariable = getattr(schema.TensorType, element.dtype.upper()), variable
        if element.scales:
            mapping = tensor.quantization = schema.QuantizationParametersT()
            mapping.scale, mapping.quantizedDimension = list(element.scales), element.axis
            mapping.zeroPoint = [element.zero] * len(element.scales)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, element: Element, shape: Sequence[int], positive: bool = False) -> int:
        self.inputs.append(self.values(element, shape, positive))
        index = self.tensor(element, shape)
        self.graph.inputs.append(index)
        return index

    def constant(self, values: Any, element: Element | None = None) -> int:
        """It is int32 unless told otherwise."""
        element = element or Element("int32")
        data = np.asarray(values, element.dtype)
        buffer = schema.BufferT()
        buffer.data = np.frombuffer(data.tobytes(), np.uint8)
        self.model.buffers.append(buffer)
        index = self.tensor(element, data.shape)
        self.graph.tensors[index].buffer = len(self.model.buffers) - 1
        return index

    def operator(
        self,
        name: str,
        inputs: Sequence[int],
        outputs: Sequence[Element],
        options: str | None = None,
        **fields: Any,
    ) -> Any:
        """`options` names the table that has `fields`, without its suffix."""
        code = schema.OperatorCodeT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator = schema.OperatorT()
        operator.inputs = list(inputs)
        operator.outputs = self.graph.outputs = [self.tensor(output) for output in outputs]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(operator.builtinOptions).update(fields)
        self.model.operatorCodes, self.graph.operators = [code], [operator]
        return operator

    def file(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
