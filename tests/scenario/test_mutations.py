"""Whatever is done to a valid scenario, it runs or is refused: no traceback, no hang, no silent NaN."""

import copy
import json
import math
import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spine import random_scenario

import netsim
from netsim.scenario.files import dumps
from netsim.ui.examples import bundled
from netsim.ui.summary_text import summary_text

# Sizes are small or past the limits: those in between are valid, and merely take long.
NUMBERS = [0, 1, 2, 3, 7, -1, 0.5, 0.999999, 1e-25, 1e-300, 1e25]
WORDS = ["mask", "adaptive", "transient", "optimal", "mda", "nocoop", "diffusion", "gossip", "push_sum", "poisson"]
WORDS += ["average", "flow", "equal", "uniform", "inverse_variance", "communities", "preserving", "0", "1", "2"]
ODD = [1e300, 10**30, math.nan, math.inf, True, "", "x", "all", "each", "sum", None, None, None]
ODD += [[], [0], [1, 0], [[0, 1]], [[1.0]], [[0.0, 0.0]], ["a", "b"], {}, {"x": 1}, {"exponential": 1e20}]
SMALL = {"runs": 12, "duration": 6, "record_every": 2, "steady_from": 4}


def valid(rng):
    """Return a scenario as TOML's tables, with its defaults spelt out so that they can be changed too."""
    if rng.random() < 0.5:
        eavesdropper = {"links": [[0, 1]], "memory": False} if rng.random() < 0.5 else {"agents": "each"}
        scenario = random_scenario(int(rng.integers(1000)), eavesdropper=[eavesdropper], **SMALL | {"runs": 130})
    else:
        name = rng.choice(sorted(set(bundled()) - {"plugins", "rates"}))
        scenario = netsim.load(bundled()[name], SMALL | {"sweep": None})
    keys = tomllib.loads(dumps(scenario))
    keys["experiment"] = [keys["experiment"][rng.integers(len(keys["experiment"]))]]
    return scenario, keys


def mutate(rng, table):
    """Replace, remove or repeat one value, anywhere in the tables."""
    places = list(table) if isinstance(table, dict) else range(len(table))
    weights = np.array([0.1 if table[place] in ([], {}) else 1 for place in places])
    key = places[rng.choice(len(places), p=weights / weights.sum())]
    value = table[key]
    if isinstance(value, dict | list) and value and rng.random() < 0.95:
        return mutate(rng, value)
    choices = ODD if rng.random() < 0.25 else WORDS if isinstance(value, str) else NUMBERS
    table[key] = copy.deepcopy(choices[rng.integers(len(choices))])
    if table[key] is None:
        del table[key]
    elif isinstance(table, list) and rng.random() < 0.2:
        table[key : key + 1] = [value, value]


def attempt(seed, verb):
    rng = np.random.default_rng(seed)
    scenario, keys = valid(rng)
    for _ in range(rng.integers(1, 3)):
        mutate(rng, keys)
    try:
        # The defaults of these two would make a valid scenario slow.
        return verb(netsim.change(scenario, dict.fromkeys(type(scenario).model_fields) | SMALL | keys))
    except netsim.InputError as error:
        assert 0 < len(str(error)) < 1000
        return None


@pytest.mark.parametrize("verb", [netsim.run, netsim.predict])
@settings(max_examples=140)
@given(seed=st.integers(0, 10**9))
def test_any_changed_scenario_runs_or_is_refused(verb, seed):
    if (result := attempt(seed, verb)) is not None:
        summary = netsim.summarise(result)
        json.dumps(summary, allow_nan=False)
        assert summary_text(result).headline
        for figures in summary["experiments"].values():
            assert figures["msd"] is not None or summary["warnings"]


@settings(max_examples=100)
@given(seed=st.integers(0, 10**9))
def test_any_changed_scenario_is_checked_or_refused(seed):
    if (report := attempt(seed, netsim.check)) is not None:
        assert all(own["stable"] in (True, False, None) for own in report["experiments"].values())
        json.dumps(report, allow_nan=False)
