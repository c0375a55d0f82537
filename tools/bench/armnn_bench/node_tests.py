"""Runs the node tests of the onnx package through armnn-run.

Every test must pass, unless the list of exceptions says what happens instead. The run fails if
a result is wrong, if the program crashes, or if the list is stale.
"""

import argparse
import os
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import onnx
from onnx import numpy_helper

from .armnn_run import RELEASE_PROGRAM, REPOSITORY, ArmnnRun, RefusalError, split_arguments
from .case import Case, CaseError, MismatchError, Tensor, numbered_files, save_tensors

TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
EXCEPTIONS = REPOSITORY / "ci" / "onnx-exceptions.txt"


def read_tensors(folder: Path, stem: str, values: Sequence[onnx.ValueInfoProto]) -> list[Tensor]:
    """Raises TypeError for what a .npy file cannot carry."""
    tensors = []
    for path, value in zip(numbered_files(folder, stem, "pb"), values, strict=False):
        if not value.type.HasField("tensor_type"):
            raise TypeError
        tensors.append(numpy_helper.to_array(onnx.load_tensor(path)))
        if tensors[-1].dtype.isbuiltin != 1 or tensors[-1].dtype.kind not in "biuf":
            raise TypeError
    return tensors


def outcome(program: ArmnnRun, test: Path) -> tuple[str, str]:
    """One of passed, refused, differs, unchecked and crashed, and the details."""
    model, data = test / "model.onnx", test / "test_data_set_0"
    graph = onnx.load(model).graph
    with tempfile.TemporaryDirectory() as scratch:
        try:
            try:
                inputs = save_tensors(Path(scratch), "in", read_tensors(data, "input", graph.input))
                outputs = read_tensors(data, "output", graph.output)
            except TypeError:
                program.run(Case(test.name, model, [], [], []))
                return "unchecked", ""
            expected = save_tensors(Path(scratch), "out", outputs)
            program.check(Case(test.name, model, inputs, expected, [None] * len(expected)))
        except CaseError as error:
            kinds = {RefusalError: "refused", MismatchError: "differs"}
            return kinds.get(type(error), "crashed"), str(error)
    return "passed", ""


def read_exceptions() -> dict[str, str]:
    """Each test's name, and the outcome in the heading above it."""
    expected: dict[str, str] = {}
    heading = ""
    for line in EXCEPTIONS.read_text().splitlines():
        if line.startswith("["):
            heading = line.strip("[]")
        else:
            expected |= dict.fromkeys(line.partition("#")[0].split(), heading)
    return expected


def main() -> int:
    own_arguments, passed_on = split_arguments(sys.argv[1:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--armnn-run", default=str(RELEASE_PROGRAM), metavar="COMMAND")
    parser.add_argument("--filter", default="", metavar="TEXT", help="only names that contain it")
    options = parser.parse_args(own_arguments)

    tests = {path.name.removeprefix("test_"): path for path in sorted(TESTS.glob("test_*"))}
    expected = read_exceptions()
    surprises = [f"{name}: listed, but there is no such test" for name in expected.keys() - tests]
    tests = {name: path for name, path in tests.items() if options.filter in name}
    program = ArmnnRun(shlex.split(options.armnn_run), passed_on, timeout_s=60)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        outcomes = list(pool.map(partial(outcome, program), tests.values()))
    for name, (found, details) in zip(tests, outcomes, strict=True):
        if found != (wanted := expected.get(name, "passed")):
            surprises.append(f"{name}: {found}, not {wanted}: {' '.join(details.split())}")
    counts = Counter(found for found, _ in outcomes).most_common()
    print(*surprises, ", ".join(f"{count} {found}" for found, count in counts), sep="\n")
    return 1 if surprises or not tests else 0


if __name__ == "__main__":
    sys.exit(main())
