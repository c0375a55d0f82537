"""Each kernel's time against the machine's measured peak, so that the largest gap is plain."""

import subprocess
import tempfile
from pathlib import Path

from .armnn_run import ArmnnRun
from .case import Case
from .results import markdown

MOST_ROWS = 25


def measure_peaks(only_avx2: bool) -> tuple[float, float]:
    """One core's GOP/s, for f32 and for 8-bit integers."""
    with tempfile.TemporaryDirectory() as scratch:
        source, program = Path(__file__).with_name("peak.c"), Path(scratch, "peak")
        target = "-march=x86-64-v3" if only_avx2 else "-march=native"
        subprocess.run(["cc", "-O2", target, source, "-o", program], check=True)
        floats, integers = subprocess.check_output([program], text=True).split()
    return float(floats), float(integers)


def layer_table(program: ArmnnRun, case: Case, threads: int, peaks: tuple[float, float]) -> str:
    """The kernels that lose the most time. Winograd skips multiplications, so it can pass 100%."""
    flags = (f"--number-of-threads={threads}", "-e", "-I20", "--warmup=3")
    nodes = program.report("inspect", "-m", str(case.model), *program.input_arguments(case))[
        "nodes"
    ]
    operators = {node["name"]: node["operator"] for node in nodes if node["multiplies"]}
    rows = []
    for row in program.run(case, *flags)["profile"]:
        operator = next((operators[name] for name in row["nodes"] if name in operators), "")
        peak = threads * peaks["int" in operator]
        ideal, time = 2e-3 * row["multiplies"] / peak, max(row["microseconds"], 1e-3)
        figures = (f"{time:.0f}", f"{ideal / time:.0%}", f"{time - ideal:.0f}")
        rows.append((row["kernel"], operator.partition("(")[2].partition(")")[0], *figures))
    rows.sort(key=lambda row: -int(row[-1]))
    return markdown([("kernel", "inputs", "µs", "of peak", "µs lost"), *rows[:MOST_ROWS]])
