import subprocess
import sys

import pytest

from armnn_bench.armnn_run import REPOSITORY
from armnn_bench.case import Case, CaseError


@pytest.fixture
def run_cases(stand_in, tmp_path):
    def run(*arguments):
        command = [sys.executable, REPOSITORY / "ci/cases", tmp_path, "--armnn-run", stand_in]
        return subprocess.run([*command, *arguments], capture_output=True, text=True)

    return run


def test_tensors_are_in_numeric_order(make_case):
    case = Case.from_folder(make_case("many", outputs=12))
    assert [path.stem for path in case.outputs] == [f"output_{index}" for index in range(12)]


def test_a_case_needs_outputs_and_one_atol_for_each(make_case):
    with pytest.raises(CaseError, match="no output_0"):
        Case.from_folder(make_case("empty", outputs=0))
    with pytest.raises(CaseError, match="1 values of atol for 2 outputs"):
        Case.from_folder(make_case("short", outputs=2, atol=[0.1]))


def test_each_kind_of_failure_is_reported_and_counted(make_case, run_cases):
    make_case("right")
    make_case("tolerated", error=0.1, atol=[0.2])
    make_case("wrong", error=0.1)
    make_case("refused", model="refuse")
    make_case("crashed", model="crash")
    make_case("silent", model="write nothing")
    done = run_cases()
    assert done.returncode == 1
    assert "FAIL wrong: output 0: 3 of 3 values differ" in done.stdout
    assert "FAIL refused: exit status 1: unsupported operator" in done.stdout
    assert "FAIL crashed: signal 9" in done.stdout
    assert "FAIL silent: cannot read" in done.stdout
    assert done.stdout.endswith("\n2 passed, 4 failed\n")


def test_selection_and_arguments_for_the_program(make_case, run_cases):
    make_case("add")
    make_case("add_onnx", model="refuse", suffix="onnx")
    make_case("add_n", model="refuse")
    make_case("mul", model="refuse")
    done = run_cases("--format=tflite", "--filter=add", "--exclude=_n$", "--", "-c", "CpuRef")
    assert done.returncode == 0
    assert done.stdout.splitlines() == [
        "nodes in passing cases: CpuRef 3 (75.0%), Other 1 (25.0%)",
        "1 passed, 0 failed",
    ]


def test_selecting_nothing_is_no_success(make_case, run_cases):
    make_case("add")
    assert run_cases("--filter", "mul").returncode == 2
