"""Writes the survey's case folders, with the results of the peers' plainest kernels."""

import argparse
import re
import sys
from pathlib import Path

from ..opcases.cases import write_case
from . import onnx_cases, tflite_cases


def main() -> None:
    parser = argparse.ArgumentParser(prog="survey", description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--filter", default="", help="a pattern for the names of the cases")
    args = parser.parse_args()

    for name, node in onnx_cases.cases().items():
        if re.search(args.filter, f"onnx_{name}"):
            node.write(args.out / f"onnx_{name}")
    for name, operator in tflite_cases.cases().items():
        folder = args.out / f"tflite_{name}"
        if re.search(args.filter, folder.name) and not write_case(folder, operator.draft()):
            sys.exit(f"error: LiteRT refuses {folder.name}")


main()
