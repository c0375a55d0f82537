"""`Interpreter` and `SignatureRunner`."""

import enum
import mmap
import os
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays import Array
from .._model import Model, Signature
from .._network import load
from ._delegate import Delegate
from ._subgraph import Subgraph

Details = dict[str, Any]


class OpResolverType(enum.Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Interpreter:
    """A TFLite model, with buffers for its inputs and outputs. It is for one thread at a time.

    `OpResolverType.BUILTIN_REF` runs on CpuRef. The arguments that tune LiteRT's own delegates
    have no effect.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        if bool(model_path) == bool(model_content):
            raise ValueError("exactly one of `model_path` and `model_content` must be given")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise ValueError(f"num_threads must be an int of 1 or more, not {num_threads!r}")
        arguments: dict[str, Any] = {"threads": num_threads or 1, "defer_compilation": True}
        if OpResolverType(experimental_op_resolver_type) == OpResolverType.BUILTIN_REF:
            arguments["backends"] = ["CpuRef"]
        # The first delegate has the first claim.
        for delegate in reversed(experimental_delegates or ()):
            if not isinstance(delegate, Delegate):
                raise ValueError("a delegate must come from armnn.tflite.load_delegate")
            arguments.update(backends=None, _delegate_options=delegate._options)

        self._source = _Source(model_path, model_content)
        self._load = partial(load, **arguments)
        self._preserves_tensors = experimental_preserve_all_tensors
        self._main = self._open(None)
        self._signatures = {own.key: own for own in self._main.model.metadata.signatures}
        self._subgraphs = {0: self._main}
        self._last_run = self._main
        self._variables: dict[str, Array] = {}

    def allocate_tensors(self) -> None:
        """Compiles the model for the inputs' shapes, and makes their buffers."""
        self._main.allocate()

    def get_input_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        subgraph = self._subgraph(subgraph_index)
        return [subgraph.details(index) for index in range(len(subgraph.tensors))]

    def resize_tensor_input(
        self, input_index: int, tensor_size: Sequence[int], strict: bool = False
    ) -> None:
        """With `strict`, only the dimensions that the file leaves open may change."""
        self._main.resize(input_index, tensor_size, strict)

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copies an array of the right type and shape into an input."""
        self._main.set(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of a tensor. The first request for an inner one loads the model again."""
        subgraph = self._subgraph(subgraph_index) if subgraph_index else self._main
        # For a small array, a call of `buffer` or of `copy` would take longer than the copying.
        buffer = subgraph.allocated.get(tensor_index)
        return (subgraph.buffer(tensor_index) if buffer is None else buffer).__copy__()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of a tensor. No view may be held during `invoke`."""
        return partial(self._main.view, tensor_index)

    def invoke(self) -> None:
        if self._last_run is not self._main:
            self._switch_to(self._main)
        self._main.invoke()

    def reset_all_variables(self) -> None:
        self._main.reset_variable_tensors()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(own.inputs), "outputs": list(own.outputs)}
            for key, own in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        """The key may be left out if there is only one."""
        if signature_key is None and len(self._signatures) == 1:
            [signature_key] = self._signatures
        if signature_key not in self._signatures:
            raise ValueError(
                f"Invalid signature_key {signature_key!r}: the model has {list(self._signatures)}"
            )
        return SignatureRunner(self, self._signatures[signature_key])

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        """Private in LiteRT too, but programs call it."""
        return {
            key: {"inputs": dict(own.inputs), "outputs": dict(own.outputs)}
            for key, own in self._signatures.items()
        }

    def _open(self, signature: str | None) -> Subgraph:
        read = partial(self._source.read, signature=signature)
        return Subgraph(read, self._load, self._preserves_tensors)

    def _subgraph(self, index: int) -> Subgraph:
        if index not in self._subgraphs:
            keys = [own.key for own in self._signatures.values() if own.subgraph == index]
            if not keys:
                raise ValueError(f"subgraph {index} is neither the first nor that of a signature")
            self._subgraphs[index] = self._open(keys[0])
        return self._subgraphs[index]

    def _switch_to(self, subgraph: Subgraph) -> None:
        """Passes the resource variables on, since each subgraph has a session of its own."""
        self._variables.update(self._last_run.resource_variables())
        shared = self._variables.keys() & subgraph.session.state_names
        subgraph.session.set_state({name: self._variables[name] for name in shared})
        self._last_run = subgraph


class InterpreterWithCustomOps(Interpreter):
    """Refuses any registerer: custom operators need an armnn backend plugin."""

    def __init__(
        self, custom_op_registerers: Sequence[object] | None = None, **kwargs: Any
    ) -> None:
        if custom_op_registerers:
            raise ValueError("custom operators need an armnn backend plugin, not a registerer")
        super().__init__(**kwargs)


class SignatureRunner:
    """Runs a signature, with its inputs as keyword arguments. They may change shape."""

    def __init__(self, interpreter: Interpreter, signature: Signature) -> None:
        self._interpreter = interpreter
        self._signature = signature
        self._subgraph = interpreter._subgraph(signature.subgraph)

    def __call__(self, /, **kwargs: Any) -> dict[str, Array]:
        inputs = self._signature.inputs
        subgraph = self._subgraph
        if kwargs.keys() != inputs.keys():
            raise ValueError(f"the signature takes {list(inputs)}, but was given {list(kwargs)}")
        for name, value in kwargs.items():
            subgraph.resize(inputs[name], np.shape(value), strict=False)
        if self._interpreter._last_run is not subgraph:
            self._interpreter._switch_to(subgraph)
        subgraph.allocate()
        for name, value in kwargs.items():
            subgraph.set(inputs[name], value)
        subgraph.invoke()
        return {
            name: subgraph.buffer(index).copy() for name, index in self._signature.outputs.items()
        }

    def get_input_details(self) -> dict[str, Details]:
        return {
            name: self._subgraph.details(index) for name, index in self._signature.inputs.items()
        }

    def get_output_details(self) -> dict[str, Details]:
        return {
            name: self._subgraph.details(index) for name, index in self._signature.outputs.items()
        }


class _Source:
    """A model's file, which is read again for other signatures, shapes and tensors.

    It stays open, as in LiteRT, so that a program may delete it.
    """

    def __init__(self, path: str | os.PathLike[str] | None, contents: bytes | None) -> None:
        self._contents = contents or b""
        self._file = None
        if path:
            try:
                self._file = Path(path).open("rb", buffering=0)  # noqa: SIM115
            except OSError as error:
                raise ValueError(f"Could not open '{path}': {error.strerror}") from None
            weakref.finalize(self, self._file.close)

    def read(self, **options: Any) -> Model:
        if self._file is None:
            return Model(self._contents, **options)
        # A mapping leaves the file's position alone, which forked processes share.
        with mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
            return Model(contents[:], **options)
