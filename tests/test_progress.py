"""Notes and progress bars, in a log and in a notebook."""

import logging
import re
import threading
from pathlib import Path

import nbclient
import nbformat
from support import cli, pets, sets, write_table

from mlpcls import progress
from mlpcls.notes import notes


def test_overlapping_calls_print_each_note_once_and_leave_logging_as_it_was(capsys):
    package = logging.getLogger("mlpcls")
    before = (package.level, package.propagate, list(package.handlers))
    has_started, may_end = threading.Event(), threading.Event()

    def quiet_call():
        with notes(quiet=True):
            package.info("hidden")
            has_started.set()
            may_end.wait(60)
            package.warning("outlived the first")

    other = threading.Thread(target=quiet_call)
    with notes(quiet=False):
        other.start()
        has_started.wait(60)
        package.info("shown")
    may_end.set()
    other.join()
    assert capsys.readouterr().err == "shown\noutlived the first\n"
    assert (package.level, package.propagate, package.handlers) == before


def test_progress_counts_no_more_epochs_than_the_plan_names(monkeypatch):
    monkeypatch.setattr(progress, "LOG_SECONDS", 0)
    settings = sets("epochs=8", "recipes=3", "folds=2", "hidden_size=4", "engine=autograd")
    shown = cli("train", write_table("t.csv", pets()), "--target=y", "--no-plots", *settings).stderr
    assert "8 epochs" in shown and "recipe 3 of 3, epoch " in shown
    assert max(int(n) for pair in re.findall(r"epoch (\d+) of (\d+)", shown) for n in pair) == 8


NOTEBOOK_CELL = """
import time
from mlpcls import progress
from mlpcls.notes import notes

with notes(quiet={quiet}), progress.progress(10, "epoch") as advance:
    time.sleep(progress.NOTEBOOK_SECONDS + 0.01)
    advance(3, lambda: "<b>")
"""


def test_a_notebook_gets_one_bar_that_is_updated_and_then_emptied(monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").absolute()))
    shown = []

    class RecordingClient(nbclient.NotebookClient):
        def process_message(self, message, cell, cell_index):
            if message["msg_type"].endswith("display_data"):
                shown.append(message["content"]["data"].get("text/html"))
            return super().process_message(message, cell, cell_index)

    cells = [nbformat.v4.new_code_cell(NOTEBOOK_CELL.format(quiet=q)) for q in (False, True)]
    notebook = RecordingClient(nbformat.v4.new_notebook(cells=cells), timeout=120).execute()
    assert shown == [
        '<progress value="0" max="10"></progress> ',
        '<progress value="3" max="10"></progress> epoch 3 of 10, &lt;b&gt;',
        None,
    ]
    usual_cell, quiet_cell = notebook.cells
    assert [output.data for output in usual_cell.outputs] == [{"text/plain": ""}]
    assert not quiet_cell.outputs
