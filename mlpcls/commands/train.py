"""`mlpcls train`.

Imports are most of a small run's time, so their order is planned. A config's errors come before
any heavy import. A second process then loads scikit-learn while this one reads the table, whose
faults also show before PyTorch loads.
"""

from pathlib import Path

from mlpcls.background import second_process
from mlpcls.commands.training_setup import Options, run_context
from mlpcls.config import loading
from mlpcls.config.loading import Request
from mlpcls.runs import folders


def train(request: Request, out: Path | None, options: Options) -> None:
    """Train a new run, print its scores, and draw its figures."""
    config = request.config()
    folders.require_unused(out)
    with second_process("sklearn.linear_model") as background:
        from mlpcls.data.load import submit_loading

        # The future is popped from a list, so that nothing here keeps a large table alive.
        loading_data = [submit_loading(config.dataset, background)]
        with run_context(options, background) as context:
            from mlpcls.report.present import present
            from mlpcls.runs import lifecycle

            folder = lifecycle.train(config, loading_data.pop().result(), out, context)
        present(folder, context, options.plots)


def resume_run(run: Path, device: str | None, options: Options) -> None:
    """Finish a run that was interrupted, on another device if one is named."""
    folder = folders.find(run)
    config = folders.read_config(folder)
    if device is not None:
        changes = {"device": device}
        if device.lower().startswith("cuda"):  # only autograd runs there, and it can take over
            changes["engine"] = "autograd"
        config = loading.make_config(config.to_dict() | changes, "--device")
    with second_process() as background, run_context(options, background) as context:
        from mlpcls.report.present import present
        from mlpcls.runs import lifecycle

        lifecycle.resume(folder, config, context)
        present(folder, context, options.plots)
