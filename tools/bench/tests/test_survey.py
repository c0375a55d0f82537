import subprocess
import sys
from pathlib import Path

import numpy as np

from armnn_bench.case import Case, load_tensors


def test_the_survey_writes_cases_in_both_formats(tmp_path):
    command = [sys.executable, "-m", "armnn_bench.survey", tmp_path, "--filter", "_reduce_prod$"]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    cases = [Case.from_folder(folder) for folder in sorted(tmp_path.iterdir())]
    assert [case.model.suffix for case in cases] == [".onnx", ".tflite"]
    for case in cases:
        [factors], [products] = load_tensors(case.inputs), load_tensors(case.outputs)
        np.testing.assert_allclose(products.ravel(), factors.prod(axis=1), rtol=1e-4)
