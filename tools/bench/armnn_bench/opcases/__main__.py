"""Writes case folders, with the results of LiteRT's reference kernels, for ci/cases to check."""

import argparse
import multiprocessing
import os
import re
import shutil
import zlib
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import OpResolverType

from ..case import save_tensors
from ..peers import litert_interpreter
from .draft import Draft
from .recipes import RECIPES


def write_case(folder: Path, draft: Draft) -> None:
    """Runs in a process of its own, since LiteRT aborts on some of what it does not implement."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    (folder / "model.tflite").write_bytes(draft.file())
    (folder / "case.json").write_text("{}\n")
    litert = litert_interpreter(folder / "model.tflite", draft.inputs, OpResolverType.BUILTIN_REF)
    litert.invoke()
    save_tensors(folder, "input", draft.inputs)
    save_tensors(folder, "output", [litert.get_tensor(index) for index in draft.graph.outputs])


def main() -> None:
    parser = argparse.ArgumentParser(prog="opcases", description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=4, help="cases for each operator and type")
    parser.add_argument("--filter", default="", help="a pattern for the names of the cases")
    args = parser.parse_args()

    written = refused = 0
    for (operator, kind), recipe in RECIPES.items():
        names = (f"{operator.lower()}_{kind}_{draw}" for draw in range(args.draws))
        for name in filter(re.compile(args.filter).search, names):
            draft = Draft(np.random.default_rng([args.seed, zlib.crc32(name.encode())]))
            recipe(draft, operator, kind)
            folder = args.out / name
            folder.mkdir(parents=True, exist_ok=True)
            process = multiprocessing.get_context("fork").Process(
                target=write_case, args=(folder, draft)
            )
            process.start()
            process.join()
            written += process.exitcode == 0
            if process.exitcode != 0:
                refused += 1
                shutil.rmtree(folder)
    print(f"{written} cases written; LiteRT refused {refused} more")


main()
