import json
import sys

import numpy as np
import pytest

from armnn_bench.case import save_tensors

# Keeps armnn-run's command line. Its "model" is a word: "copy" returns the inputs.
STAND_IN = """
import argparse, json, os, shutil, sys
parser = argparse.ArgumentParser()
for flag in ("-m", "-d", "-w", "-c"):
    parser.add_argument(flag)
options, _ = parser.parse_known_args()
model = open(options.m).read()
if model == "refuse":
    sys.exit("unsupported operator")
if model == "crash":
    os.kill(os.getpid(), 9)
if model == "copy":
    for source, target in zip(options.d.split(","), options.w.split(",")):
        shutil.copy(source, target)
print(json.dumps({"nodes_by_backend": {options.c or "CpuAcc": 3, "Other": 1}}))
"""


@pytest.fixture
def stand_in(tmp_path):
    program = tmp_path / "armnn-run"
    program.write_text(f"#!{sys.executable} -S{STAND_IN}")
    program.chmod(0o755)
    return program


@pytest.fixture
def make_case(tmp_path):
    def make(name, model="copy", error=0.0, outputs=1, suffix="tflite", **description):
        folder = tmp_path / "cases" / name
        folder.mkdir(parents=True)
        (folder / f"model.{suffix}").write_text(model)
        (folder / "case.json").write_text(json.dumps(description))
        tensors = [np.full(3, index, np.float32) for index in range(outputs)]
        save_tensors(folder, "input", tensors)
        save_tensors(folder, "output", [tensor + error for tensor in tensors])
        return folder

    return make
