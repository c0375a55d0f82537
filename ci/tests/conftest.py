import subprocess

import pytest

from armnn_bench.armnn_run import RELEASE_PROGRAM, REPOSITORY


@pytest.fixture
def models():
    folder = REPOSITORY.parent / "shared" / "cases" / "models"
    if not folder.is_dir():
        pytest.skip(f"there are no models at {folder}")
    return folder


@pytest.fixture
def run(tmp_path):
    """Runs a program of the release build in an empty folder, and gives its standard output."""

    def call(*arguments, program="armnn-run", status=0):
        command = [RELEASE_PROGRAM.with_name(program), *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    return call
