"""Peaks of memory of whole commands, each over that of a small case of its kind: python benchmarks/memory.py"""

from measure import measured, row

RING = {
    "network": {"generator": "cycle_graph", "arguments": {"n": 12}},
    "experiment": [{"privacy": 0.1, "noise": "limit"}],
}
POLL = {"experiment": [{"epsilon": 1.0, "estimator": "two_stage"}]}


def poll(users, records):
    return POLL | {"task": {"kind": "private_mean", "users": users, "records": records}}


def ring(duration, record_every):
    return RING | {"duration": duration, "record_every": record_every}


CASES = {
    "5,000 recorded times over 50": ("run", ring(5000, 1), ring(50, 1)),
    "A two-stage mean of 500 users with 40,000 records over 50 with 100": ("run", poll(500, 40_000), poll(50, 100)),
    "`predict` for 20 times the duration": ("predict", ring(10_000, 200), ring(500, 10)),
}

if __name__ == "__main__":
    row("What", "Figure", "Beside it")
    row("---", "---", "---")
    for what, (verb, large, small) in CASES.items():
        for keys in large, small:  # compiling takes memory too
            measured(keys, verb)
        peak, base = (measured(keys, verb)[2] for keys in (large, small))
        row(what, f"{peak / base:.2f} ×", f"{peak:.0f} and {base:.0f} MB")
