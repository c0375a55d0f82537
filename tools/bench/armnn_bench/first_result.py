"""Times a TFLite case from its file to its first result, beside LiteRT.

Each time is from a new process, on one thread, and leaves out importing the runtime's package.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Inputs = list[NDArray[Any]]


def run_armnn(armnn: ModuleType, model: Path, inputs: Inputs) -> object:
    network = armnn.load(model, threads=1)
    return network, network.run(inputs)


def run_litert(litert: ModuleType, model: Path, inputs: Inputs) -> object:
    interpreter = litert.Interpreter(str(model), num_threads=1)
    interpreter.allocate_tensors()
    for details, tensor in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], tensor)
    interpreter.invoke()
    outputs = interpreter.get_output_details()
    return interpreter, [interpreter.get_tensor(own["index"]) for own in outputs]


# By the name of their modules. Each is imported only in its own process.
RUNTIMES: dict[str, Callable[[ModuleType, Path, Inputs], object]] = {
    "armnn": run_armnn,
    "ai_edge_litert.interpreter": run_litert,
}


def measure_ms(runtime: str, case: Path) -> float:
    module = import_module(runtime)
    inputs = [np.load(path) for path in sorted(case.glob("input_*.npy"))]
    start = time.perf_counter()
    # It is kept, so that unloading is not timed.
    _loaded = RUNTIMES[runtime](module, case / "model.tflite", inputs)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=Path, help="a folder with model.tflite and its inputs")
    parser.add_argument("--rounds", type=int, default=15, help="turns for each (default: 15)")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(measure_ms(options.worker, options.case))
        return

    command = [sys.executable, "-m", "armnn_bench.first_result", options.case, "--worker"]
    times: dict[str, list[float]] = {runtime: [] for runtime in RUNTIMES}
    for _ in range(options.rounds):
        for runtime, own in times.items():
            done = subprocess.run([*command, runtime], capture_output=True, check=True)
            own.append(float(done.stdout))
    for runtime, own in times.items():
        print(f"{runtime:28} {statistics.median(own):5.1f} ms, from {min(own):.1f}")


if __name__ == "__main__":
    main()
