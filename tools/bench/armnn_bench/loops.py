"""Takes the inner loops from a release build for aarch64, and gives them to llvm-mca.

Its figures are the cycles of a model of each core, and not times. XNNPACK's loop for the same core
comes from LiteRT's library, and its cycles are scaled to the work of ours.
"""

import argparse
import re
import subprocess
import sys
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .armnn_run import REPOSITORY, TARGET
from .instructions import call, install_litert
from .results import markdown

LIBRARY = TARGET / "aarch64-unknown-linux-gnu" / "release" / "libarmnn_neon.rlib"
TURNS = 50
MULTIPLY = re.compile(r"fmla|sdot|smmla|smull|smlal|sadalp")
JUMP = re.compile(r"b(\.\w+)?\s|[ct]bn?z|br\s|ret")
TARGET_ADDRESS = re.compile(r"0x([0-9a-f]+) <.*")

Code = Mapping[int, str]
"""Instructions by their addresses."""


@dataclass(frozen=True)
class PeerLoop:
    """The library has no symbols. These are the loops that were hot on each core under qemu."""

    products: int
    length: int
    mnemonics: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class Loop:
    name: str
    core: str
    function: str
    """A part of its name, without paths."""
    products: int
    """Of a weight and an input, in one turn."""
    peer: PeerLoop | None = None


A53, A55, N1 = "cortex-a53", "cortex-a55", "neoverse-n1"
PEER_GEMMS = {
    ("f32", A53): PeerLoop(192, 101, (("fmla", 48), ("prfm", 8))),
    ("f32", A55): PeerLoop(192, 93, (("fmla", 48), ("ldr", 28))),
    ("int8", A53): PeerLoop(512, 187, (("smlal", 64), ("sshll", 20))),
    ("int8", A55): PeerLoop(1024, 122, (("sdot", 64), ("ldr", 40))),
}
PEER_DEPTHWISE = {
    ("f32", 3): PeerLoop(144, 124, (("fmla", 36), ("ld1", 76))),
    ("f32", 5): PeerLoop(200, 141, (("fmla", 48), ("fmul", 2))),
    ("int8", 3): PeerLoop(144, 97, (("smull", 10), ("saddw", 10))),
    ("int8", 5): PeerLoop(400, 236, (("smull", 26), ("saddw", 26))),
}


def our_loops() -> Iterator[Loop]:
    for kind, core, dot, products in [
        ("f32", A53, "HalfLoads<Neon, false>", 384),
        ("f32", A55, "HalfLoads<Neon, true>", 384),
        ("int8", A53, "HalfTiles", 192),
        ("int8", A55, "HalfLoads<DotProducts, true>", 1536),
        ("f32", N1, "ByLane<Neon>", 384),
        ("int8", N1, "ByLane<DotProducts>", 1536),
        ("int8", "neoverse-v1", "I8mm", 1536),
    ]:
        function = f"general_tiles<{dot}, 6, 4>"
        yield Loop(f"{kind} GEMM", core, function, products, PEER_GEMMS.get((kind, core)))
    for kind, core, start, end, channels in [
        ("f32", A53, "Arithmetic>convolve<", ">", 4),
        ("f32", A55, "Arithmetic>convolve<", ">", 4),
        ("int8", A53, "convolve<Widened, ", ", true>", 8),
        ("int8", A55, "convolve<Quads, ", ", true>", 8),
    ]:
        for taps, stride in [(3, 1), (3, 2), (5, 1), (5, 2)]:
            name = f"{kind} depthwise {taps}x{taps}, stride {stride}"
            function = f"{start}{taps}, {stride}, 7{end}"
            yield Loop(name, core, function, 7 * channels * taps**2, PEER_DEPTHWISE[kind, taps])
    for core, taps in [(A53, 3), (A53, 5), (A55, 3), (A55, 5)]:
        name = f"f32 fused depthwise {taps}x{taps}, stride 2"
        function = f"whole_tiles<ByLane<Neon>, {taps}, 2>"
        yield Loop(name, core, function, 7 * 4 * taps**2, PEER_DEPTHWISE["f32", taps])


def disassemble(library: Path) -> list[tuple[str, Code]]:
    """Each function, with a name that has lost its paths."""
    listing = call("llvm-objdump-19", "-d", "--demangle", "--no-show-raw-insn", library)
    functions: list[tuple[str, Code]] = []
    code: dict[int, str] = {}
    for line in listing.splitlines():
        if instruction := re.match(r" +([0-9a-f]+): +\t(.*)", line):
            code[int(instruction[1], 16)] = instruction[2].split("//")[0].strip()
        elif line.endswith(">:"):
            code = {}
            functions.append((re.sub(r"\w+::(?!<)|::", "", line), code))
    return functions


def successors(code: Code, address: int) -> list[int]:
    text = code[address]
    target = TARGET_ADDRESS.search(text) if JUMP.match(text) else None
    places = [int(target[1], 16)] if target else []
    if not re.match(r"b\s|br\s|ret", text):
        places.append(address + 4)
    return [place for place in places if place in code]


def shortest_cycle(code: Code, start: int) -> list[str]:
    """Empty if the code never comes back."""
    before: dict[int, int] = {}
    queue = deque([start])
    while queue and start not in before:
        address = queue.popleft()
        for place in successors(code, address):
            if place not in before:
                before[place] = address
                queue.append(place)
    if start not in before:
        return []
    path = [before[start]]
    while path[-1] != start:
        path.append(before[path[-1]])
    return [code[address] for address in reversed(path)]


def main_loop(code: Code) -> list[str]:
    """Of the shortest cycles through each jump's target, the one that is richest in multiplies."""
    jumps = (address for address, text in code.items() if JUMP.match(text))
    starts = {place for jump in jumps for place in successors(code, jump) if place <= jump}
    cycles = [cycle for start in sorted(starts) if (cycle := shortest_cycle(code, start))]
    return max(cycles, key=lambda cycle: len(multiplies(cycle)) / len(cycle), default=[])


def multiplies(loop: Sequence[str]) -> list[str]:
    return [text for text in loop if MULTIPLY.match(text)]


@cache
def peer_candidates() -> list[list[str]]:
    """The straight code before each backward jump in LiteRT's library."""
    loops = []
    for _, code in disassemble(install_litert() / "libLiteRt.so"):
        for end, text in code.items():
            start = min(successors(code, end), default=end) if text.startswith("b.") else end
            if 0 < end - start < 1024:
                loops.append([code.get(address, "udf") for address in range(start, end + 4, 4)])
    return loops


def peer_cycles(peer: PeerLoop, core: str) -> float:
    """Where several loops match, as those of GEMM and IGEMM do, the fastest counts."""

    def matches(loop: Sequence[str]) -> bool:
        counts = Counter(text.split()[0] for text in loop)
        return all(counts[mnemonic] == count for mnemonic, count in peer.mnemonics)

    found = [loop for loop in peer_candidates() if len(loop) == peer.length and matches(loop)]
    if not found:
        sys.exit(f"error: this version of LiteRT has no {peer}")
    return min(cycles(loop, core) for loop in found)


def cycles(loop: Sequence[str], core: str) -> float:
    source = "".join(f"{TARGET_ADDRESS.sub('again', text)}\n" for text in ["again:", *loop])
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={TURNS}"]
    report = subprocess.check_output(command, input=source, text=True)
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / TURNS


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/loops", description=__doc__)
    parser.add_argument("--show", action="store_true", help="print each loop's instructions too")
    options = parser.parse_args()
    call(REPOSITORY / "ci" / "apt-install", "llvm-19")
    # With this mangling, a function's name has its generic arguments.
    build = ("rustc", "--release", "--package=armnn-neon", "--lib")
    call(REPOSITORY / "ci" / "aarch64", *build, "--", "-Csymbol-mangling-version=v0")
    functions = disassemble(LIBRARY)

    rows = [["loop", "core", "instructions", "spills", "multiplies alone", "cycles", "XNNPACK"]]
    for loop in our_loops():
        found = (main_loop(code) for name, code in functions if loop.function in name)
        body = max(found, key=lambda own: len(multiplies(own)), default=[])
        if not multiplies(body):
            sys.exit(f"error: the build has no loop in {loop.function}")
        if options.show:
            print(f"{loop.name}, {loop.core}:", *body, sep="\n\t")
        spills = sum("[sp" in text or "[x29" in text for text in body)
        figures = [len(body), spills, cycles(multiplies(body), loop.core), cycles(body, loop.core)]
        peer = ""
        if loop.peer:
            peer = f"{peer_cycles(loop.peer, loop.core) * loop.products / loop.peer.products:.0f}"
        rows.append([loop.name, loop.core, *(f"{figure:.0f}" for figure in figures), peer])
    print(markdown(rows))


if __name__ == "__main__":
    main()
