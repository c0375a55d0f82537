"""One subgraph of an interpreter: the buffers of its inputs and outputs, and its session."""

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arrays import Array, dtype_named
from .._errors import Error, NodeError
from .._model import Model, Quantization, TensorSpec
from .._native import BoundRun
from .._network import Network, Session

Shape = tuple[int, ...]


class Subgraph:
    """Tensors go by their index in the file. Errors have the classes that LiteRT raises.

    Args:
        read: Reads the subgraph, with further arguments of `Model`.
        load: Loads it onto the backends.
        keeps_state_before: Whether inner tensors can be read even if the model has state.
    """

    def __init__(
        self, read: Callable[..., Model], load: Callable[[Model], Network], keeps_state_before: bool
    ) -> None:
        self._read = read
        self._load = load
        self._keeps_state_before = keeps_state_before
        self.model = read()
        self.tensors = self.model.tensors
        self.inputs = self.model.metadata.input_tensors
        self.outputs = self.model.metadata.output_tensors
        if not self.tensors:
            raise ValueError("the model is not a TFLite file")
        self._input_positions = {index: position for position, index in enumerate(self.inputs)}
        self._shapes: list[Shape] = [spec.default_shape or () for spec in self.tensors]
        self._is_resized_freely = False
        self._inner: list[int] = []
        """The further tensors that have been asked for, which each run now gives too."""
        self._use(self.model)

        self._buffers: dict[int, Array] = {}
        self.allocated: dict[int, Array] = {}
        """Those buffers once they suit the inputs' shapes, and until then none."""
        self._input_buffers: list[Array] = []
        self._references_when_lent = 0
        """Their count before `view` made the first view since the last run; 0 if it made none."""
        self._has_new_inputs = False
        self._has_run = False
        self._state_before: dict[str, Array] | None = None

    def _use(self, model: Model) -> None:
        self.session: Session = self._load(model).session()
        self._run = self.session._native.run
        self._bound: BoundRun | None = None
        """Present while runs can write straight into the outputs' buffers."""
        self._written = self.outputs + self._inner
        self._positions = list(range(len(self._written)))

    def _read_again(self, inner: list[int]) -> Model:
        return self._read(resizable_inputs=self._is_resized_freely, extra_outputs=inner)

    def spec(self, index: int) -> TensorSpec:
        if not 0 <= operator.index(index) < len(self.tensors):
            raise ValueError(f"Invalid tensor index {index}: there are {len(self.tensors)} tensors")
        return self.tensors[index]

    def details(self, index: int) -> dict[str, Any]:
        spec = self.spec(index)
        buffer = self.allocated.get(index)
        shape = self._shapes[index] if buffer is None else buffer.shape
        signature = (
            shape if spec.is_fixed else [-1 if dim is None else dim for dim in spec.shape or ()]
        )
        quantization = spec.quantization or Quantization([], [], None)
        is_per_tensor = len(quantization.scales) == 1
        return {
            "name": spec.name,
            "index": index,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(signature, np.int32),
            "dtype": _dtype(spec).type,
            "quantization": (quantization.scales[0], quantization.zero_points[0])
            if is_per_tensor
            else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(quantization.scales, np.float32),
                "zero_points": np.array(quantization.zero_points, np.int32),
                "quantized_dimension": quantization.axis or 0,
                "block_size": 0,
            },
            "sparsity_parameters": {},
        }

    def resize(self, index: int, sizes: Sequence[int], strict: bool) -> None:
        self._require_no_views()
        shape = tuple(map(int, sizes))
        if index not in self.inputs or min(shape, default=0) < 0:
            raise RuntimeError(
                f"cannot resize tensor {index} to {list(shape)}; the inputs are {self.inputs}"
            )
        declared = self.tensors[index].shape or ()
        is_declared = len(shape) == len(declared) and all(
            dim in (None, size) for dim, size in zip(declared, shape, strict=True)
        )
        if strict and not is_declared:
            raise RuntimeError(
                f"a strict resize of tensor {index} needs {list(declared)}, not {list(shape)}"
            )
        if not is_declared and not self._is_resized_freely:
            self._is_resized_freely = True
            state = self.session.get_state()
            self._use(self._read_again(self._inner))
            self.session.set_state(state)
        if shape != self._shapes[index]:
            self._shapes[index] = shape
            self.allocated = {}
            self._bound = None

    def allocate(self) -> None:
        self._require_no_views()
        if self.allocated:
            return
        try:
            results = self.session.network.prepare([self._shapes[index] for index in self.inputs])
        except Error as error:
            # Programs allocate before they resize, while open dimensions hold mere placeholders.
            specs = [(self.tensors[index], self._shapes[index]) for index in self.inputs]
            has_placeholders = any(
                not spec.is_fixed and spec.default_shape == shape for spec, shape in specs
            )
            if not (has_placeholders and isinstance(error, NodeError)):
                raise RuntimeError(str(error)) from error
            results = None
        for index, result in zip(self._written, results or (), strict=False):
            self._shapes[index] = result.default_shape or ()
        kept = self._buffers
        self._buffers = {}
        for index in self.inputs + self.outputs:
            buffer = kept.get(index)
            if buffer is None or buffer.shape != self._shapes[index]:
                buffer = np.zeros(self._shapes[index], _dtype(self.tensors[index]))
            self._buffers.setdefault(index, buffer)
        self._input_buffers = [self._buffers[index] for index in self.inputs]
        if results is not None and len(self._buffers) == len(self.inputs + self._written):
            outputs = [self._buffers[index] for index in self.outputs]
            self._bound = BoundRun(self.session._native, self._input_buffers, outputs)
        self.allocated = self._buffers
        self._has_run = False
        self.reset_variable_tensors()

    def reset_variable_tensors(self) -> None:
        """As in LiteRT, resource variables keep their values."""
        resources = self.resource_variables()
        self.session.reset()
        self.session.set_state(resources)

    def resource_variables(self) -> dict[str, Array]:
        """The state that is no tensor of the subgraph, and that all subgraphs share by name."""
        names = self.session.state_names
        own = {spec.name.partition(";")[0] for spec in self.tensors} if names else set()
        return {
            name: value
            for position, (name, value) in enumerate(self.session.get_state().items())
            if name not in own and name != f"state_{position}"
        }

    def set(self, index: int, value: Any) -> None:
        position = self._input_positions.get(index)
        if position is None or self._bound is None or not self._bound.set_input(position, value):
            self._check_and_set(index, value)
        self._has_new_inputs = True

    def _check_and_set(self, index: int, value: Any) -> None:
        buffer = self.allocated.get(index)
        if buffer is None:
            name = self.spec(index).name
            self._require_allocated()
            raise ValueError(f"Cannot set tensor {index} ({name}): it is not an input")
        array = np.asarray(value)
        if array.dtype != buffer.dtype and array.dtype != buffer.dtype.newbyteorder():
            raise ValueError(
                f"Cannot set tensor: Got value of type {array.dtype.name.upper()} but expected "
                f"type {buffer.dtype.name.upper()} for input {index}"
            )
        if array.shape != buffer.shape:
            raise ValueError(
                f"Cannot set tensor: Dimension mismatch. Got {list(array.shape)} but expected "
                f"{list(buffer.shape)} for input {index}."
            )
        buffer[...] = array

    def buffer(self, index: int) -> Array:
        buffer = self.allocated.get(index)
        return self._compute_inner(index) if buffer is None else buffer

    def view(self, index: int) -> Array:
        self.buffer(index)
        if not self._references_when_lent:
            self._references_when_lent = self._references()
        self._has_new_inputs |= index in self.inputs
        return self._buffers[index].view()

    def invoke(self) -> None:
        if self._references_when_lent:
            self._require_no_views()
        if not self.allocated:
            raise RuntimeError(
                "Invoke called on model that is not ready: call allocate_tensors() first"
            )
        if self._keeps_state_before:
            self._state_before = self.session.get_state()
        try:
            if self._bound is None:
                self._run_into_new_buffers()
            else:
                self._bound.run()
        except Error as error:
            raise RuntimeError(str(error)) from error
        self._has_new_inputs = False
        self._has_run = True

    def _run_into_new_buffers(self) -> None:
        results = self._run(self._input_buffers, self._positions, None)
        for index, result in zip(self._written, results, strict=True):
            if index not in self.inputs:
                self._buffers[index] = result

    def _compute_inner(self, index: int) -> Array:
        """Loads the model again with a further output, and repeats the last run to get it."""
        name = self.spec(index).name
        self._require_allocated()
        self._require_no_views()
        state_after = self.session.get_state()
        state_before = self._state_before if self._has_run else state_after
        if self._has_run and self._has_new_inputs:
            raise ValueError(
                f"tensor {index} ({name}) was not kept: read it before setting new inputs"
            )
        if state_after and state_before is None:
            raise ValueError(
                f"tensor {index} ({name}) needs experimental_preserve_all_tensors=True"
            )
        if index not in self._inner:
            model = self._read_again([*self._inner, index])
            self._inner.append(index)
            self._use(model)
        try:
            self.session.set_state(state_before or {})
            [self._buffers[index]] = self._run(
                self._input_buffers, [self._written.index(index)], None
            )
        finally:
            self.session.set_state(state_after)
        return self._buffers[index]

    def _require_allocated(self) -> None:
        if not self.allocated:
            raise ValueError("Tensor is unallocated. Try calling allocate_tensors() first")

    def _references(self) -> int:
        return sum(map(sys.getrefcount, self._buffers.values()))

    def _require_no_views(self) -> None:
        """A view of an output would silently keep the values of an earlier run."""
        if self._references_when_lent and self._references() > self._references_when_lent:
            raise RuntimeError(
                "There is at least 1 reference to internal data in the interpreter: keep the "
                "function that tensor() gives, and not the array that it returns"
            )
        self._references_when_lent = 0


def _dtype(spec: TensorSpec) -> np.dtype[Any]:
    assert spec.type_name is not None, "a TFLite file declares every type"
    return dtype_named(spec.type_name)
