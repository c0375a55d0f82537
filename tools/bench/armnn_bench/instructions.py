"""Counts the aarch64 instructions of one inference under qemu, for us and for LiteRT with XNNPACK.

Each runtime runs a case once and then twice, on one thread, and the difference is the count.
"""

import argparse
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from .armnn_run import REPOSITORY, TARGET, ArmnnRun
from .case import Case, find_models
from .results import markdown

CORES = ("cortex-a53", "neoverse-n1", "max,sme=off", "max")
HOME = TARGET / "instructions"
PROGRAM = TARGET / "aarch64-unknown-linux-gnu" / "release" / "armnn-run"
LITERT = f"ai-edge-litert=={version('ai-edge-litert')}"
PEER_SCRIPT = """
import sys, numpy
from ai_edge_litert.interpreter import Interpreter
runs, model, *files = sys.argv[1:]
interpreter = Interpreter(model_path=model, num_threads=1)
interpreter.allocate_tensors()
for declared, file in zip(interpreter.get_input_details(), files):
    interpreter.set_tensor(declared["index"], numpy.load(file))
for _ in range(int(runs)):
    interpreter.invoke()
"""


def call(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def install_litert() -> Path:
    """Gives the folder of the package for aarch64."""
    packages = HOME / "packages"
    if not packages.is_dir():
        platforms = ("--platform=manylinux_2_27_aarch64", "--platform=manylinux2014_aarch64")
        pip = ("-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--python-version=3.11")
        call(sys.executable, *pip, *platforms, "--target", packages, LITERT, "numpy==2.1.3")
    return packages / "ai_edge_litert"


def set_up() -> Path:
    """Builds the counter, installs LiteRT for aarch64, and gives the Python that runs it."""
    HOME.mkdir(parents=True, exist_ok=True)
    call(
        "cc",
        "-O2",
        "-shared",
        "-fPIC",
        Path(__file__).with_name("count.c"),
        "-o",
        HOME / "count.so",
    )
    install_litert()
    maker = REPOSITORY / "ci" / "conda-env"
    return Path(
        call(maker, "python", "--platform=linux-aarch64", "python=3.11"), "bin", "python3.11"
    )


def count(core: str, command: Sequence[str | Path]) -> int:
    qemu = (REPOSITORY / "ci" / "qemu", "-cpu", core, "-plugin", HOME / "count.so")
    steady = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    environment = os.environ | steady | {"PYTHONPATH": str(HOME / "packages")}
    done = subprocess.run([*qemu, *command], env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"error: {command[0]} failed on {core}: {done.stderr}")
    return int(re.findall(r"^instructions: (\d+)$", done.stderr, re.MULTILINE)[-1])


def ours(core: str, case: Case) -> int:
    command = [str(PROGRAM), *ArmnnRun([]).run_arguments(case), "--number-of-threads=1"]
    once = count(core, [*command, "-C", ",".join(map(str, case.outputs))])
    return count(core, [*command, "-C", ",".join(map(str, case.outputs)), "-I2"]) - once


def theirs(core: str, case: Case, python: Path) -> int:
    """The count is kept, since it changes only with the model and the version."""
    kept = HOME / f"{core}-{hashlib.sha256(case.model.read_bytes() + LITERT.encode()).hexdigest()}"
    if not kept.exists():
        once, twice = (
            count(core, [python, "-c", PEER_SCRIPT, runs, case.model, *case.inputs])
            for runs in "12"
        )
        kept.write_text(str(twice - once))
    return int(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/instructions", description=__doc__)
    parser.add_argument("folder", type=Path, help="of TFLite cases")
    parser.add_argument("--filter", default="", type=re.compile, metavar="REGEX")
    parser.add_argument("--core", action="append", help=f"default: {' '.join(CORES)}")
    options = parser.parse_args()
    call(REPOSITORY / "ci" / "aarch64", "build", "--release", "--workspace")
    python = set_up()
    folders = (model.parent for model in find_models(options.folder))
    cases = [Case.from_folder(folder) for folder in folders if options.filter.search(folder.name)]

    def measure(core: str, case: Case) -> tuple[int, int]:
        return theirs(core, case, python), ours(core, case)

    rows = [("core", "model", "LiteRT, millions", "ours, millions", "ours / LiteRT")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for core in options.core or CORES:
            counts = list(pool.map(measure, [core] * len(cases), cases))
            for case, (peer, own) in zip(cases, counts, strict=True):
                rows.append(
                    (core, case.name, f"{peer / 1e6:.1f}", f"{own / 1e6:.1f}", f"{own / peer:.2f}")
                )
            mean = geometric_mean(own / peer for peer, own in counts)
            rows.append((core, "geometric mean", "", "", f"{mean:.2f}"))
    print(markdown(rows))


if __name__ == "__main__":
    main()
