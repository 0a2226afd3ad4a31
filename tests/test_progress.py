import logging
import re
import threading

from support import cli, pets, sets, write_table

from mlpcls import progress


def test_overlapping_calls_print_each_note_once_and_leave_logging_as_it_was(capsys):
    package = logging.getLogger("mlpcls")
    before = (package.level, package.propagate, list(package.handlers))
    has_started, may_end = threading.Event(), threading.Event()

    def quiet_call():
        with progress.notes(quiet=True):
            package.info("hidden")
            has_started.set()
            may_end.wait(60)
            package.warning("outlived the first")

    other = threading.Thread(target=quiet_call)
    with progress.notes(quiet=False):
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
