"""`mlpcls plot`."""

from pathlib import Path

from mlpcls.background import second_process
from mlpcls.errors import printable
from mlpcls.report import render
from mlpcls.runs import folders
from mlpcls.runs.records import read_summary


def plot(
    run: Path | None, *, file_format: str, animate: bool, last: bool, module: str | None, everything: bool
) -> None:
    folder = folders.find(run)
    read_summary(folder)  # an unfinished run is refused before anything heavy starts
    with second_process() as background:
        background.submit(render.warm_up)  # matplotlib loads there while the model is worked through here
        from mlpcls.model.custom import import_builder

        builder = import_builder(module)
        paths = render.draw_run(
            folder, background, file_format, builder=builder, animate=animate, last=last, everything=everything
        )
        for path in paths:
            print(printable(str(path)))
