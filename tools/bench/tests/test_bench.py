from unittest.mock import Mock

import numpy as np
import pytest

from armnn_bench.armnn_run import ArmnnRun
from armnn_bench.case import Case, CaseError
from armnn_bench.measure import Bench, peak_memory_mib
from armnn_bench.oracle import sample_input
from armnn_bench.results import Measurement, geometric_means, table
from armnn_bench.scaling import enlarged, scaling_rows
from armnn_bench.timing import MAX_RUNS, MIN_RUNS, runs_per_turn, take_turns


def test_turns_alternate_and_the_slowest_runtime_sizes_them():
    calls = []

    def runtime(name, latency_ms):
        return lambda runs: calls.append((name, runs)) or latency_ms

    medians = take_turns({"a": runtime("a", 1.0), "b": runtime("b", 4.0)}, rounds=3, seconds=0.2)
    assert medians == {"a": [1.0] * 3, "b": [4.0] * 3}
    assert calls[2:] == [(name, 50) for name in "abbaab"]


def test_the_number_of_runs_is_bounded():
    assert runs_per_turn(5000.0, 0.3) == MIN_RUNS
    assert runs_per_turn(1e-6, 0.3) == runs_per_turn(0.0, 0.3) == MAX_RUNS


def test_the_ratio_is_the_peers_time_over_ours():
    fast = Measurement("fast", [1.0, 1.0, 2.0], {"Peer": [8.0, 9.0, 8.0]}, 3.0, 20.0)
    slow = Measurement("slow", [2.0], {"Peer": [1.0], "Other": [3.0]}, 1.0, 5.0)
    assert table([fast]).splitlines() == [
        "| model | peer | peer ms | ours ms | ratio |  by round | load ms | peak MiB |",
        "| ----- | ---- | ------: | ------: | ----: | --------: | ------: | -------: |",
        "| fast  | Peer |       8 |       1 |  8.00 | 4.00-9.00 |     3.0 |     20.0 |",
    ]
    assert geometric_means([fast, slow]) == [
        "geometric mean against Peer: 2.00 (n = 2, least 0.50)",
        "geometric mean against the fastest peer: 2.00 (n = 2, least 0.50)",
        "geometric mean against Other: 1.50 (n = 1, least 1.50)",
    ]


def test_wrong_outputs_are_not_timed(stand_in, make_case):
    bench = Bench(ArmnnRun([str(stand_in)]), peers=[], threads=1, rounds=1, turn_seconds=0.1)
    with pytest.raises(CaseError, match="3 of 3 values differ"):
        bench.measure(Case.from_folder(make_case("wrong", error=1.0)))


def test_peak_memory_is_the_programs_own():
    ballast = np.ones(200 << 20, np.uint8)
    peak = peak_memory_mib(["dd", "if=/dev/zero", "of=/dev/null", "bs=50M", "count=1"])
    assert 50 <= peak < ballast.nbytes >> 20


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16", "int64", "bool"])
def test_sample_inputs_vary_and_have_the_declared_type_and_shape(dtype):
    rng = np.random.default_rng(0)
    tensor = sample_input(rng, [4, 8], np.dtype(dtype))
    assert (tensor.dtype, tensor.shape) == (dtype, (4, 8))
    assert tensor.min() != tensor.max()
    assert sample_input(rng, [], np.dtype(dtype)).shape == ()


@pytest.mark.parametrize(
    ("shape", "channels_last", "expected"),
    [
        ((1, 8, 8, 3), True, {"batch": (10, 8, 8, 3), "pixels": (1, 16, 40, 3)}),
        ((1, 3, 8, 8), False, {"batch": (10, 3, 8, 8), "pixels": (1, 3, 16, 40)}),
        ((2, 5), False, {"batch": (20, 5)}),
        ((), False, {}),
    ],
)
def test_only_images_get_more_pixels(shape, channels_last, expected):
    larger = enlarged([np.zeros(shape)], channels_last)
    assert {kind: tensors[0].shape for kind, tensors in larger.items()} == expected


def test_a_model_that_refuses_larger_inputs_has_no_ratio(stand_in, make_case):
    case = Case.from_folder(make_case("fixed", model="refuse"))
    rows = scaling_rows(ArmnnRun([str(stand_in)]), case, threads=1, rounds=1, seconds=0.1)
    assert rows == [("fixed", "batch", "", "refused", "")]


@pytest.mark.parametrize(("threads", "loads"), [(1, 1), (2, 3)])
def test_a_peer_stays_loaded_only_on_one_thread(stand_in, make_case, threads, loads):
    peer = Mock()
    bench = Bench(ArmnnRun([str(stand_in)]), [peer], threads, rounds=1, turn_seconds=0.1)
    turn = bench.peer_turn(peer, Case.from_folder(make_case("copy")))
    for _ in range(3):
        turn(1)
    assert peer.load.call_count == loads
