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
QUIET_SECONDS = 5  # without a result, after which the scheduler is asked how its workers are

Value = TypeVar("Value")

log = logging.getLogger(__name__)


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
        raise InputError(
            '--scheduler needs Dask. In mlpcls\'s folder, run: pip install ".[dask]"'
        ) from None
    logging.getLogger("distributed").setLevel(
        logging.CRITICAL
    )  # its failures reach us as exceptions
    with (
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}),
        contextlib.ExitStack() as stack,
    ):
        try:
            client = stack.enter_context(
                distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"--scheduler {address}: no Dask scheduler answers there ({error})."
            ) from None
        yield client


def build_for_cluster(
    cluster: Any,
    config: Config,
    encoded: EncodedDataset,
    n_runs: int = 1,
    builder: Builder | None = None,
) -> Experiment:
    """With a cluster, this machine plans for a CPU, and each worker decides whether to use its GPU."""
    if cluster is None:
        return build_experiment(config, encoded, n_runs, builder)
    experiment = build_experiment(
        config.model_copy(update={"device": "cpu"}), encoded, n_runs, builder
    )
    return replace(experiment, asked=config)


def run_tasks(
    client: Any,
    function: Callable[..., Value],
    tasks: Sequence[tuple[Any, ...]],
    shared: Sequence[object],
) -> Generator[tuple[int, Value], None, None]:
    """Each task's place and result, as it finishes. Earlier tasks start first.

    A task is the arguments of `function`, of which the first is the experiments to train. `shared` ones are sent once.
    """
    import distributed

    # As tasks, not scattered: the scheduler then has the data to give out again when the worker that held it dies.
    sent = {id(value): client.submit(copy.copy, value, pure=False) for value in shared}
    waiting = {}
    for position, task in enumerate(tasks):
        arguments = [sent.get(id(each), each) for each in task]
        waiting[client.submit(_on_worker, function, *arguments, pure=False, priority=-position)] = (
            position
        )
    try:
        while waiting:
            for future in _next_finished(client, list(waiting)):
                yield waiting.pop(future), future.result()
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise ConnectionError(f"the cluster could not finish the work: {error}") from None
    finally:
        client.cancel(list(waiting))


def _next_finished(client: Any, futures: list[Any]) -> list[Any]:
    """Dask waits in silence for workers that can't work, so the user is told what it waits for."""
    import distributed

    told = None
    while not (finished := [future for future in futures if future.done()]):
        try:
            with client.as_current():
                distributed.wait(futures, QUIET_SECONDS, "FIRST_COMPLETED")
        except TimeoutError:
            if (obstacle := _obstacle(client)) and obstacle != told:
                log.warning(obstacle)
            told = obstacle
    return finished


def _obstacle(client: Any) -> str | None:
    workers = client.scheduler_info(n_workers=-1)["workers"]
    # Dask would give a worker with one thread only one core's share of the memory.
    command = f"dask worker {shell_word(client.scheduler.address)} --nthreads 1 --memory-limit 0"
    if not workers:
        return f"Waiting for a worker, since the cluster has none. Start one with: {command}"
    for address, worker in workers.items():
        if worker["status"] == "paused":
            return (
                f"Waiting for the worker at {address}, which Dask has paused near its memory limit of "
                f"{worker['memory_limit'] / 1e9:.2g} GB. Start it again without one: {command}"
            )
    return None


def _on_worker(
    function: Callable[..., Value], experiments: Sequence[Experiment], *others: Any
) -> Value:
    return function([_on_own_device(each, len(experiments)) for each in experiments], *others)


def _on_own_device(experiment: Experiment, n_runs: int) -> Experiment:
    """On a CPU it stays as planned, so that a worker there gives what this machine would."""
    if experiment.asked is None:
        return experiment
    wishes = {"device": experiment.asked.device, "engine": experiment.asked.engine}
    device, _ = choose_device_and_engine(
        experiment.config.model_copy(update=wishes),
        experiment.architecture,
        experiment.n_train,
        n_runs,
    )
    return (
        experiment
        if device == "cpu"
        else experiment.with_settings(device=device, engine="autograd")
    )
