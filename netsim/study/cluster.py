"""Batches on Dask distributed, which schedules them, and runs them again if their worker dies."""

import logging
import pickle
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

from netsim.core.errors import InputError, RunError, import_extra
from netsim.engine.batch import Batch, run_batch
from netsim.engine.plan import Plan
from netsim.engine.tally import Tally
from netsim.study.recipe import plugin_classes, source_digest
from netsim.study.workers import Advance, cores

_LOOPBACK = "127.0.0.1"


@contextmanager
def connect(address: str, workers: int | None) -> Iterator[Any]:
    """Yield a client of the scheduler at this address or, for "local", of a new one with so many processes."""
    distributed = import_extra("distributed", "cluster")
    with ExitStack() as stack:
        if local := address == "local":
            # Dask's web servers would listen on every interface.
            servers = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), f"{_LOOPBACK}:0")
            sizes = {"n_workers": workers or cores(), "threads_per_worker": 1, "memory_limit": None}
            address = stack.enter_context(
                distributed.LocalCluster(host=_LOOPBACK, silence_logs=logging.CRITICAL, **servers, **sizes)
            )
        try:
            client = distributed.Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f'--cluster {address} does not answer: {error}. Give a Dask scheduler\'s tcp://HOST:PORT, or "local".'
            ) from None
        stack.enter_context(client)
        if local:
            client.run(_ignore_ctrl_c)
        yield client


def _ignore_ctrl_c() -> None:
    """A terminal sends Ctrl-C to the workers too, and each would print a traceback. They are closed in good order."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


class Cluster:
    """Runs batches through a client. A plan is sent once, and all its batches refer to it."""

    def __init__(self, client: Any, advance: Advance) -> None:
        self._client, self._advance = client, advance
        self._sent: tuple[Plan, Any] | None = None
        self._futures: set[Any] = set()
        self._size, self._counted = 1, -float("inf")

    @property
    def size(self) -> int:
        if time.monotonic() > self._counted + 1:  # workers come and go
            self._size, self._counted = max(1, sum(self._client.nthreads().values())), time.monotonic()
        return self._size

    def submit(self, plan: Plan, batch: Batch) -> Callable[[], Tally]:
        if self._sent is None or self._sent[0] is not plan:
            # A task outlives the workers that hold its result. Scattered data would be lost with them.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent = plan, self._client.submit(_receive, _pack(plan), source_digest(), pure=False)
        self._futures.add(future := self._client.submit(_run, self._sent[1], *batch, pure=False))

        def wait() -> Tally:
            import distributed

            try:
                tally = future.result()
            except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
                raise RunError(f"The cluster could not finish a batch: {error}") from None
            self._futures.remove(future)
            future.release()  # rather than in its destructor, which would swallow a Ctrl-C
            self._advance(len(batch.runs))
            return tally

        return wait

    def close(self) -> None:
        for future in self._futures:
            future.release()
        self._sent = None


def _pack(plan: Plan) -> bytes:
    """Return a plan with the data that it has read, and the code of its plugin, which workers cannot import."""
    import cloudpickle

    names = {agent.__module__ for agent in plugin_classes(plan.protocol.agent)}
    with ExitStack() as stack:
        for name in names & set(sys.modules) - set(cloudpickle.list_registry_pickle_by_value()):
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        try:
            return cloudpickle.dumps(plan)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"experiment.{plan.protocol.experiment.name} cannot be sent to the cluster: {error}. "
                "Let its plugin make such things inside its methods."
            ) from None


def _receive(packed: bytes, digest: str) -> bytes:
    if digest != source_digest():
        raise InputError("a worker of the cluster has another version of netsim; install the same one everywhere.")
    return packed


# Unpacked here rather than by Dask, whose arrays may be read-only, which would have Numba compile again.
_unpack = lru_cache(maxsize=2)(pickle.loads)


def _run(packed: bytes, *batch: Any) -> Tally:
    return run_batch(_unpack(packed), Batch(*batch))
