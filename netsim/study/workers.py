"""Who runs the batches: this machine's threads, or the workers of a Dask cluster."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Protocol

from netsim.engine.batch import Batch, run_batch
from netsim.engine.plan import Plan
from netsim.engine.tally import Tally

Advance = Callable[[float], None]  # is told how many more runs are done


class Workers(Protocol):
    @property
    def size(self) -> int:
        """How many batches can run at once."""

    def submit(self, plan: Plan, batch: Batch) -> Callable[[], Tally]:
        """Start a batch, and return a function that waits for its sums."""

    def close(self) -> None:
        """Drop the batches that are under way."""


def cores() -> int:
    """Return how many cores this process may use, within its affinity and its container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


class Threads:
    """Runs batches in this process."""

    def __init__(self, size: int, advance: Advance) -> None:
        self.size, self._advance = size, advance
        self._pool, self._stopped = ThreadPoolExecutor(size), threading.Event()
        self._local = threading.local()

    def submit(self, plan: Plan, batch: Batch) -> Callable[[], Tally]:
        return self._pool.submit(self._run, plan, batch).result

    def close(self) -> None:
        self._stopped.set()
        self._pool.shutdown(cancel_futures=True)

    def _run(self, plan: Plan, batch: Batch) -> Tally:
        done = 0.0

        def report(runs: float) -> None:
            nonlocal done
            if self._stopped.is_set():
                raise CancelledError
            if runs - done > len(batch.runs) / 50 or runs == len(batch.runs):
                self._advance(runs - done)
                done = runs

        return run_batch(plan, batch, report, vars(self._local).setdefault("idle", []))
