"""The operators that work by index, against NumPy in float64."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from blobgraph import core
from blobgraph.proto import caffe2_pb2
from tests import indexed_cases
from tests.cpu.compare import many_threads

CPU = core.DeviceOption(caffe2_pb2.CPU)


def check(case):
    results = case.check(CPU, "cpu")
    with many_threads():
        np.testing.assert_equal(case.check(CPU, "cpu"), results)


@pytest.mark.parametrize("family", indexed_cases.FAMILIES)
@settings(max_examples=15, phases=[Phase.generate])  # a smaller seed is no simpler
@given(seed=st.integers(0, 10**6))
def test_results_with_any_number_of_threads(family, seed):
    for case in family(indexed_cases.Lookup(seed)):
        check(case)


def test_many_indices():
    for case in indexed_cases.long_cases():
        check(case)


def test_bad_input_changes_nothing():
    indexed_cases.check_refusals(CPU)


def test_one_hot():
    indexed_cases.check_one_hot(CPU, "cpu")
