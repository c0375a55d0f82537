"""GpuAcc on PoCL, and under Oclgrind."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from armnn_bench.armnn_run import RELEASE_PROGRAM, REPOSITORY, ArmnnRun
from armnn_bench.case import Case

DIGITS = REPOSITORY / "tools/demo/digits"
OCLGRIND = {"OPENCL_DYLIB_PATH": "/usr/lib/oclgrind/liboclgrind-rt.so"}


def option(setting):
    return f"--backend-option=GpuAcc.{setting}"


def digits(cache, *flags, status=0, **variables):
    """Runs the demo, checks its answer, and gives the log."""
    command = [RELEASE_PROGRAM, "-m", DIGITS / "model.tflite", "-d", DIGITS / "input_0.npy"]
    command += [
        "-c",
        "GpuAcc,CpuRef",
        "--verbose",
        option(f"cache={cache}"),
        "-C",
        DIGITS / "output_0.npy",
    ]
    done = subprocess.run(
        [*command, *flags], capture_output=True, text=True, env=os.environ | variables
    )
    assert done.returncode == status, done.stderr
    return done.stderr


@pytest.mark.parametrize("name", ["mobilenet_v2_int8", "mobilenet_v1_025_f32"])
def test_a_mobilenet_is_one_partition(models, name):
    case = Case.from_folder(models / name)
    report = ArmnnRun([str(RELEASE_PROGRAM)]).check(
        case, "-c", "GpuFsa", option("always-copy=true")
    )
    crossing = sum(np.load(path).nbytes for path in [*case.inputs, *case.outputs])
    assert (report["partitions"], report["copied_bytes"]) == (1, crossing)


def test_a_convolution_an_add_and_an_activation_are_one_launch(run, tmp_path):
    graph = "g (float[1,1,4,4] x) => (float[1,1,4,4] y) <float[1,1,1,1] w = {2}> "
    nodes = "{ c = Conv(x, w) a = Add(c, x) s = Sigmoid(a) y = Mul(a, s) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]> {graph}{nodes}'),
        tmp_path / "m.onnx",
    )
    report = json.loads(run("-m", "m.onnx", "-c", "GpuAcc", "-e", "--json", "-"))
    launches = [event for event in report["profile"] if event["backend"] == "GpuAcc"]
    assert [event["kernel"] for event in launches] == ["conv"] and launches[0]["microseconds"] > 0


def test_programs_are_built_once_unless_the_cache_is_damaged(tmp_path):
    with ThreadPoolExecutor() as pool:
        assert "from source" in "".join(pool.map(digits, [tmp_path] * 2))
    assert "from source" not in digits(tmp_path)
    for place, entry in enumerate(tmp_path.iterdir()):
        entry.write_bytes([entry.read_bytes()[:999], b"foreign"][place % 2])
    assert "from source" in digits(tmp_path)
    assert "from source" not in digits(tmp_path)


def test_a_cache_that_cannot_be_written_is_bypassed(tmp_path):
    (tmp_path / "file").touch()
    assert digits(tmp_path / "file/cache").count("cannot be written") == 1


def test_tuning_is_stored_and_reused(tmp_path):
    assert "tuned" in digits(tmp_path, option("tuning-level=1"))
    assert "tuned" not in digits(tmp_path, option("tuning-level=1"))
    assert "tuned" in digits(tmp_path, option("tuning-level=2"))


def test_a_failed_build_gives_the_drivers_reason_and_falls_back():
    log = digits("off", POCL_EXTRA_BUILD_FLAGS="-Dfinish=1")
    assert "does not build a kernel" in log and "error:" in log


def test_a_wrong_device_is_named():
    assert "there is only 0 (" in digits("off", option("device=nonesuch"), status=1)


@pytest.mark.parametrize(
    ("variable", "missing"), [("OCL_ICD_VENDORS", "platform"), ("POCL_DEVICES", "device")]
)
def test_what_is_missing_is_said(run, monkeypatch, tmp_path, variable, missing):
    monkeypatch.setenv(variable, str(tmp_path))
    assert f"there is no OpenCL {missing}" in run("backends")
    assert f"there is no OpenCL {missing}" in digits("off")


def test_oclgrind_finds_nothing_in_any_kernel(tmp_path):
    log, cache = tmp_path / "log", tmp_path / "cache"
    checks = {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_CHECK_API": "1", "OCLGRIND_NUM_THREADS": "1"}
    program = RELEASE_PROGRAM.with_name("armnn-conformance")
    command = [
        program,
        "--backend",
        "GpuAcc",
        "--sample",
        "29",
        "--timeout",
        "300",
        option(f"cache={cache}"),
    ]
    with log.open("w") as errors:
        done = subprocess.run(
            command,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | OCLGRIND | checks,
        )
    assert done.returncode == 0, done.stdout[-2000:]
    assert log.read_text()[:3000] == ""

    built = b"".join(entry.read_bytes() for entry in cache.iterdir())
    files = (REPOSITORY / "plugins/opencl/src/kernels").iterdir()
    kernels = [file.stem for file in files if "KERNEL {" in file.read_text()]
    assert [name for name in kernels if f"armnn_{name}".encode() not in built] == []
