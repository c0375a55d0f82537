"""armnn-run on real models, photos and sounds."""

import json
import subprocess
import wave

import numpy as np
import pytest

from armnn_bench.armnn_run import RELEASE_PROGRAM

MOCK = RELEASE_PROGRAM.with_name("examples") / "libmock_backend.so"


@pytest.mark.parametrize("name", ["v1_025_f32", "v2_int8", "v2_uint8"])
def test_a_parrot_is_a_macaw(run, models, name):
    model, media = models / f"mobilenet_{name}" / "model.tflite", models / "_media"
    flags = ("-d", media / "parrot.jpg", "--top", 1, "--labels", media / "imagenet_labels.txt")
    assert "macaw" in run("-m", model, *flags)


def test_a_cat_is_found(run, models, tmp_path):
    model = models / "ssd_mobilenet_v1_uint8" / "model.tflite"
    text = run("-m", model, "-d", models / "_media" / "cat_720p.jpg", "--draw", "cat.png")
    assert text.splitlines()[2].split()[1] == "cat" and (tmp_path / "cat.png").exists()


@pytest.mark.parametrize("repeats", [1, 3])
def test_speech_is_heard(run, models, tmp_path, repeats):
    samples = np.load(models / "yamnet_int8" / "input_0.npy").ravel().repeat(repeats)
    with wave.open(str(tmp_path / "yes.wav"), "wb") as file:
        file.setparams((1, 2, 16000 * repeats, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    text = run("-m", models / "yamnet_int8" / "model.tflite", "-d", "yes.wav")
    assert text.splitlines()[1].endswith("Speech")


def test_a_variable_is_within_the_limit_before_it_is_allocated(models):
    model = models / "mnist_lstm_f32" / "model.tflite"
    command = [RELEASE_PROGRAM, "-m", model, "--max-tensor-bytes", "8"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "cannot read" in done.stderr
    assert "`tensor_bytes` is 8" in done.stderr and "--max-tensor-bytes" in done.stderr


def test_compare_names_the_wrong_node_and_its_reproducer_fails(run, models):
    case = models / "mobilenet_v2_int8"
    model = ("-m", case / "model.tflite", "-d", case / "input_0.npy")
    node = json.loads(run("inspect", *model, "--json", "-"))["nodes"][20]["name"]
    fault = ("--backend-option=Mock.fault=off-by-one", f"--backend-option=Mock.fault-at={node}")
    flags = ("-b", MOCK, "-c", "Mock", "--against", "CpuRef", *fault, "--json", "-")
    assert json.loads(run("compare", *model, *flags, status=1))["first_difference"]["node"] == node

    replay = ("--plugin", MOCK, "--cases", "reproducer", "--filter", "Folders")
    run(*replay, program="armnn-conformance")
    assert "element [" in run(*replay, *fault, program="armnn-conformance", status=1)


def test_the_report_opens_in_a_browser_without_complaint(run, models, tmp_path):
    model = models / "mobilenet_v2_int8" / "model.tflite"
    device = ("--backend-option=Mock.memory=copy", "--backend-option=Mock.decline=Conv")
    run("-m", model, "-N", "-b", MOCK, "-c", "Mock,CpuAcc", *device, "--report", "report.html")
    browser = (
        "chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run "
        "--disable-background-networking --disable-component-update --disable-sync "
        "--user-data-dir=profile --enable-logging=stderr --dump-dom report.html"
    )
    done = subprocess.run(
        browser.split(), cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.stdout.count("<circle") > 60 and "told to decline" in done.stdout
    assert "CONSOLE" not in done.stderr and "http" not in (tmp_path / "report.html").read_text()
