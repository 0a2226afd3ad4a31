"""Work spread over a Dask cluster: a sweep's trials, or a portfolio's recipes."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from mlpcls.errors import InputError

CONNECT_SECONDS, WORKER_SECONDS = 5, 20

Value = TypeVar("Value")


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """A Dask client, or None without an address."""
    if address is None:
        yield None
        return
    try:
        import dask
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. In mlpcls's folder, run: pip install '.[dask]'") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # its failures reach us as exceptions
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}), contextlib.ExitStack() as stack:
        try:
            client = stack.enter_context(distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {address}: no Dask scheduler answers there ({error}).") from None
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise InputError(
                f"--scheduler {address}: it has no workers. Start one with: dask worker {address}"
            ) from None
        yield client


def run_tasks(
    client: Any, function: Callable[..., Value], tasks: Sequence[tuple[Any, ...]], shared: Sequence[object]
) -> Iterator[tuple[int, Value]]:
    """Each task's place and result, as it finishes. Earlier tasks start first. `shared` arguments are sent once."""
    import distributed

    # As tasks, not scattered: the scheduler then has the data to give out again when the worker that held it dies.
    sent = {id(value): client.submit(_same, value, pure=False) for value in shared}
    places = {
        client.submit(function, *(sent.get(id(each), each) for each in task), pure=False, priority=-place): place
        for place, task in enumerate(tasks)
    }
    try:
        for future in distributed.as_completed(places, client.loop):
            yield places[future], future.result()
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise ConnectionError(f"the cluster could not finish the work: {error}") from None
    finally:
        client.cancel([future for future in places if not future.done()])


def _same(value: Value) -> Value:
    return value
