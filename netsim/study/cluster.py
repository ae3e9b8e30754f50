"""Batches on Dask distributed, which schedules them, and runs them again if their worker dies."""

import logging
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import Any

from netsim.core.errors import InputError, RunError, import_extra
from netsim.engine.batch import Batch, run_batch
from netsim.engine.plan import Plan
from netsim.engine.tally import Tally
from netsim.study.provenance import SOURCE_DIGEST, plugin_classes
from netsim.study.workers import Advance, cores

_LOOPBACK = "127.0.0.1"
_WAITING = "The cluster has no workers {}. The study waits for some to join; Ctrl-C stops it."


@contextmanager
def connect(address: str, workers: int | None) -> Iterator[Any]:
    """Yield a client of the scheduler at this address or, for "local", of a new one with so many processes."""
    distributed = import_extra("distributed", "cluster")
    with ExitStack() as stack:
        # A client that loses its scheduler logs tracebacks, which would bury the message.
        log = logging.getLogger("distributed.client")
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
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

    def __init__(self, client: Any, advance: Advance, say: Callable[[str], None]) -> None:
        self._client, self._advance, self._say = client, advance, say
        self._sent: tuple[Plan, Any] | None = None
        self._futures: set[Any] = set()
        self._task = _checked_run(SOURCE_DIGEST)
        self._closed = threading.Event()
        with self._explaining():
            self._threads = sum(client.nthreads().values())
        if not self._threads:
            say(_WAITING.format("yet"))
        threading.Thread(target=self._count_threads, daemon=True).start()

    @property
    def size(self) -> int:
        return max(self._threads, 1)

    def submit(self, plan: Plan, batch: Batch) -> Callable[[], Tally]:
        if self._sent is None or self._sent[0] is not plan:
            packed = _pack(plan)
            # A task outlives the workers that hold its result. Scattered data would be lost with them.
            with warnings.catch_warnings(), self._explaining():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent = plan, self._client.submit(bytes, packed, pure=False)
        with self._explaining():
            self._futures.add(future := self._client.submit(self._task, self._sent[1], *batch, pure=False))

        def wait() -> Tally:
            with self._explaining():
                tally = future.result()
            if isinstance(tally, str):
                raise InputError(f"the cluster's worker {tally}; install the same netsim everywhere.")
            self._futures.remove(future)
            future.release()  # rather than in its destructor, which would swallow a Ctrl-C
            self._advance(len(batch.runs))
            return tally

        return wait

    def close(self) -> None:
        self._closed.set()
        for future in self._futures:
            future.release()
        self._sent = None

    def _count_threads(self) -> None:
        """Look once a second, as workers come and go, and say when there are none."""
        while not self._closed.wait(1):
            with suppress(RunError), self._explaining():  # a batch will meet the same failure
                before, self._threads = self._threads, sum(self._client.nthreads().values())
                if before and not self._threads and not self._closed.is_set():
                    self._say(_WAITING.format("left"))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Put the cluster's own failures in plain words. A plugin's errors pass as they are."""
        import distributed

        try:
            yield
        except Exception as error:
            # Once the scheduler is gone, the error depends on how far the client has got in closing itself.
            if self._client.status != "running" or isinstance(error, distributed.comm.CommClosedError):
                raise RunError("The connection to the cluster's scheduler is lost. Start it again.") from None
            if isinstance(error, distributed.KilledWorker | distributed.CancelledError | OSError):
                raise RunError(f"The cluster could not finish a batch: {error}") from None
            raise


def _checked_run(digest: str) -> Callable[..., Tally | str]:
    """Return the task that runs a batch, or says what is wrong with the worker's netsim.

    Dask moves results between workers, so each batch checks its own. The task is a closure that names nothing of this
    module, so it travels as code, and does not rely on the netsim that it checks.
    """

    def batch(packed: bytes, *runs: Any) -> "Tally | str":
        from distributed import get_worker

        try:
            from netsim.study import cluster
        except ImportError as error:
            return f"{get_worker().address} cannot import netsim: {error}"
        if getattr(cluster, "SOURCE_DIGEST", None) != digest:
            return f"{get_worker().address} has another version of netsim"
        return cluster._run(packed, *runs)

    return batch


def _pack(plan: Plan) -> bytes:
    """Return a plan with the data that it has read, and the code of its plugin, which workers cannot import."""
    import cloudpickle

    parts = *plan.protocol.roles, type(plan.protocol.mechanism), type(plan.model), type(plan.model.scenario.task)
    names = {own.__module__ for part in parts for own in plugin_classes(part)}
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


# Unpacked here rather than by Dask, whose arrays may be read-only, which would have Numba compile again.
_unpack = lru_cache(maxsize=2)(pickle.loads)


def _run(packed: bytes, *batch: Any) -> Tally:
    return run_batch(_unpack(packed), Batch(*batch))
