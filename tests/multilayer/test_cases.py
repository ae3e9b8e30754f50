"""The reference cases in quick form: fewer repeats, the same tolerances."""

import runpy
from pathlib import Path

import numpy as np
import pytest

cases = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "multilayer_cases.py"))

QUICK = {"A1": (2,), "A2": (3,), "A3": (3,), "B1": (2,), "B2": (2,), "C": (2,), "D": (1, 19, 5), "E": (3,)}


@pytest.mark.parametrize("name", QUICK)
def test_case_is_within_its_tolerances(name):
    # A rate of false alarms needs hundreds of streams, so here case D is judged by its thresholds and its alarms.
    rows = [row for row in cases["CASES"][name](*QUICK[name]) if not row.name.startswith("false alarms")]
    assert rows
    assert [row for row in rows if not row.passed] == []


def test_case_f_edge_privacy_costs_less_than_node_privacy():
    rng = np.random.default_rng(0)

    def found(delta, unit, epsilon):
        return sum(any(abs(t - 80) <= 10 for t in cases["parity_changes"](delta, unit, epsilon, rng)) for _ in range(6))

    assert found(0.05, "none", None) >= 5
    assert found(0.05, "edge", 1) <= 2
    assert found(0.2, "edge", 1) >= 5
    assert found(0.2, "node", 1) <= 2
    assert found(0.6, "node", 2) >= 5
