"""Work spread over a Dask cluster: a sweep's trials, or a portfolio's recipes."""

import contextlib
import copy
import logging
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from mlpcls.config.schema import Config
from mlpcls.errors import InputError
from mlpcls.messages import shell_word
from mlpcls.model.custom.loading import Builder
from mlpcls.planning.encoded_dataset import EncodedDataset
from mlpcls.planning.engine_choice import choose_device_and_engine
from mlpcls.planning.experiment import Experiment, build_experiment

CONNECT_SECONDS = 5
QUIET_SECONDS = 5  # after so long without a result, the scheduler is asked how its workers are

Value = TypeVar("Value")

log = logging.getLogger(__name__)


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """Yield a Dask client, or None without an address."""
    if address is None:
        yield None
        return
    try:
        import dask
        import distributed
    except ImportError:
        raise InputError(
            '--scheduler needs Dask. In mlpcls\'s folder, run: pip install ".[dask]"'
        ) from None
    # Dask's failures reach us as exceptions, and tasks are large because they hold the data.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {address}: no Dask scheduler answers there ({error})."
            ) from None
        with client:
            yield client


def build_for_cluster(
    cluster: Any,
    config: Config,
    encoded: EncodedDataset,
    n_runs: int = 1,
    builder: Builder | None = None,
) -> Experiment:
    """Build an experiment. With a cluster, plan for a CPU, and let each worker choose its GPU."""
    if cluster is None:
        return build_experiment(config, encoded, n_runs, builder)
    on_cpu = config.model_copy(update={"device": "cpu"})
    experiment = build_experiment(on_cpu, encoded, n_runs, builder)
    return replace(experiment, asked=config)


def run_tasks(
    client: Any,
    function: Callable[..., Value],
    tasks: Sequence[tuple[Any, ...]],
    shared: Sequence[object],
) -> Generator[tuple[int, Value], None, None]:
    """Yield each task's index and result as it finishes. Earlier tasks start first.

    A task is the arguments of `function`, of which the first is the experiments to train. Arguments
    that are among `shared` are sent only once.
    """
    import distributed

    # These are submitted as tasks, not scattered. The scheduler then has the data to give out
    # again when the worker that held it dies.
    sent = {id(value): client.submit(copy.copy, value, pure=False) for value in shared}
    waiting = {}
    for index, task in enumerate(tasks):
        arguments = [sent.get(id(argument), argument) for argument in task]
        future = client.submit(_on_worker, function, *arguments, pure=False, priority=-index)
        waiting[future] = index

    try:
        while waiting:
            for future in _next_finished(client, list(waiting)):
                yield waiting.pop(future), future.result()
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise ConnectionError(f"the cluster could not finish the work: {error}") from None
    finally:
        client.cancel(list(waiting))


def _next_finished(client: Any, futures: list[Any]) -> list[Any]:
    """Wait until some of the futures are done, and return those.

    Dask waits in silence for workers that can't work, so the user is told what it waits for.
    """
    import distributed

    last_obstacle = None
    while not any(future.done() for future in futures):
        try:
            with client.as_current():
                distributed.wait(futures, QUIET_SECONDS, "FIRST_COMPLETED")
        except TimeoutError:
            obstacle = _obstacle(client)
            if obstacle is not None and obstacle != last_obstacle:
                log.warning(obstacle)
            last_obstacle = obstacle
    return [future for future in futures if future.done()]


def _obstacle(client: Any) -> str | None:
    """Say what keeps the cluster from working and how to mend it, if anything does."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    # Dask would give a worker with one thread only one core's share of the memory.
    command = f"dask worker {shell_word(client.scheduler.address)} --nthreads 1 --memory-limit 0"
    if not workers:
        return f"Waiting for a worker, since the cluster has none. Start one with: {command}"
    for address, worker in workers.items():
        if worker["status"] == "paused":
            gigabytes = worker["memory_limit"] / 1e9
            return (
                f"Waiting for the worker at {address}, which Dask has paused near its memory "
                f"limit of {gigabytes:.2g} GB. Start it again without one: {command}"
            )
    return None


def _on_worker(
    function: Callable[..., Value], experiments: Sequence[Experiment], *others: Any
) -> Value:
    """Run one task, on the device that suits this worker."""
    placed = [_on_own_device(experiment, len(experiments)) for experiment in experiments]
    return function(placed, *others)


def _on_own_device(experiment: Experiment, n_runs: int) -> Experiment:
    """Move an experiment to this worker's GPU, if the user's config would choose that."""
    asked = experiment.asked
    if asked is None:
        return experiment
    config = experiment.config.model_copy(update={"device": asked.device, "engine": asked.engine})
    device, _ = choose_device_and_engine(
        config, experiment.architecture, experiment.n_train, n_runs
    )
    if device == "cpu":  # it stays as planned, and so gives what the user's machine would
        return experiment
    return experiment.with_settings(device=device, engine="autograd")
