import contextlib
import html
import json
import logging
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from support import (
    SMALL,
    cli,
    column,
    make_config,
    pets,
    read_csv,
    refusal,
    sets,
    spawn,
    summary,
    train,
    wait_for,
    weights,
    write_table,
)

from mlpcls import gpus, metrics
from mlpcls.data.builtin import load_builtin
from mlpcls.ensemble import cluster
from mlpcls.planning.encoded_dataset import EncodedDataset, encode_dataset
from mlpcls.report import render
from mlpcls.report.plots import comparison
from mlpcls.report.templating import PageFigure
from mlpcls.runs import results
from mlpcls.sweep import figures, leaderboard, verdict
from mlpcls.sweep import trials as sweep_trials
from mlpcls.sweep.objective import Objective, jackknife


def sweep(source, *varied, more=(), out="sweep"):
    result = cli("sweep", source, *(f"--vary={each}" for each in varied), *more, "--out", out)
    return result, read_csv(f"{out}/trials.csv")


def page_text(folder):
    """What a folder's report.html says, without its markup."""
    body = Path(folder, "report.html").read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


@pytest.mark.parametrize("engine", ["autograd", "backprop"])
def test_each_trial_equals_the_same_config_alone(engine):
    fixed = [*SMALL, f"engine={engine}", "dataset.target=y", "dropout=0.1"]
    write_table("t.csv", pets())
    _, trials = sweep(
        "t.csv",
        "hidden_size=4,[8,3]",
        "lr=1e-3,0.01",
        more=[*sets(*fixed), "--seeds=2", "--no-plots"],
    )
    assert len(trials) == 8
    for trial in trials:
        varied = [f"{key}={trial[key]}" for key in ("hidden_size", "lr", "seed")]
        alone = summary(train("t.csv", *fixed, *varied))["dev"]
        assert float(trial["dev_accuracy"]) == pytest.approx(alone["accuracy"], abs=1e-5)
        assert float(trial["dev_loss"]) == pytest.approx(alone["loss"], abs=1e-5)


def test_the_winner_is_an_ordinary_run_and_the_only_one_to_meet_the_test_rows(monkeypatch):
    scored = []
    original = EncodedDataset.log_probabilities

    def note_the_split(encoded, classifier, split):
        scored.append(split)
        return original(encoded, classifier, split)

    monkeypatch.setattr(EncodedDataset, "log_probabilities", note_the_split)
    result, trials = sweep("moons-lab", "hidden_size=5,20", "lr=0.2,5,1e30", more=["--seeds=3"])
    assert scored.count("test") == 1
    assert [trial["status"] for trial in trials] == (["done"] * 6 + ["failed"] * 3) * 2
    best = yaml.safe_load(Path("sweep/best/config.yaml").read_text())
    assert (best["lr"], best["seed"]) == (5, 0)
    assert "can't be told apart from 1 other" in result.stdout
    for name in ("scores.png", "curves.png", "boundaries.png", "best/report.html"):
        assert Path("sweep", name).exists()
    test_accuracy = summary(Path("sweep/best"))["test"]["accuracy"]
    assert f"{test_accuracy:.4f}" in cli("evaluate", "sweep").stdout


def test_the_page_explains_a_tie_and_the_two_reports_link_to_each_other():
    x = np.r_[-40:-10, 10:40]
    write_table("t.csv", {"a": x, "b": x % 7, "y": x > 0})
    fixed = sets("dataset.target=y", "preset=textbook", "epochs=20", "name=<i>t")
    _, trials = sweep("t.csv", "lr=0.1,0.5,0.2", more=[*fixed, "--seeds=2"])
    assert set(column(trials, "dev_accuracy")) == {1}
    _, lowest, second = column(trials, "dev_loss").reshape(3, 2).mean(axis=1)

    page = page_text("sweep")
    assert page.startswith("Sweep of <i>t Winner on dev accuracy: lr=0.5 It shares")
    assert f"lower dev loss: {lowest:.4f}, against {second:.4f} for (lr=0.2)" in page
    assert re.search(r"1 \(winner\) 0.5 .* 2 \(close\) 0.2 .* 3 \(close\) 0.1 ", page)
    assert f"Test accuracy is {summary(Path('sweep/best'))['test']['accuracy']:.4f}" in page
    source = Path("sweep/report.html").read_text(encoding="utf-8")
    assert re.findall('<img id="(.*?)"', source) == ["scores", "curves", "boundaries"]
    assert re.findall('href="(.*?)"', source) == ["best/report.html"]
    assert 'href="../report.html"' in Path("sweep/best/report.html").read_text(encoding="utf-8")

    shutil.move("sweep/best", "moved")
    cli("plot", "moved")
    assert "winner of a sweep, on dev accuracy: lr=0.5" in page_text("moved")
    assert "sweep's report" not in page_text("moved")


@pytest.mark.parametrize(
    ("scores_and_losses", "expected"),
    [
        ([[(0.8, 1)], [(0.9, 2)]], "accuracy is 0.9000, against 0.8000 for the runner-up (0)"),
        ([[(0.9, 1)], [(0.90001, 2)]], "0.90001, against 0.90000"),
        ([[(0.9, 1)], [(0.9, 1)]], "(1) has the same dev loss too"),
        ([[(0.9, 1), None], [(0.8, 1), (0.8, 1)]], "Every other variant diverged"),
        ([[(0.9, 1), None], [(0.8, 1)] * 2, [(0.7, 1)] * 2], "diverged with more seeds: (0)"),
    ],
)
def test_the_reason_is_the_rule_that_decided(scores_and_losses, expected):
    def result(score_and_loss):
        if score_and_loss is None:
            return sweep_trials.TrialResult({}, np.nan, None, None, None)
        score, loss = score_and_loss
        return sweep_trials.TrialResult({"accuracy": score, "loss": loss}, score, None, None, None)

    planned = SimpleNamespace(
        grid=SimpleNamespace(describe=str, seeds=range(len(scores_and_losses[0]))),
        trials=[SimpleNamespace(variant=variant) for variant in range(len(scores_and_losses))],
        objective=Objective("accuracy"),
        has_same_dev_rows=True,
    )
    finished = {}
    for variant, by_seed in enumerate(scores_and_losses):
        for seed, each in enumerate(by_seed):
            finished[variant, seed] = result(each)
    entries = leaderboard.make_entries(planned, finished)
    assert expected in " ".join(verdict.reasons(planned, entries))


def test_the_figures_mark_the_winner(monkeypatch):
    drawn = {}

    def keep_figure(folder, name, *data):
        drawn[name] = getattr(comparison, name)(*data)
        return PageFigure(name, b"", 1)

    monkeypatch.setattr(figures, "write_comparison", keep_figure)
    monkeypatch.setattr(render, "draw_run", lambda *args, **keywords: [])
    more = [*sets("epochs=30"), "--seeds=1"]
    result, _ = sweep("moons", "hidden_size=4", "momentum=0,0.5", "lr=1e-6,1e-5,0.1", more=more)
    assert "Winner on dev accuracy: hidden_size=4, momentum=0.5, lr=0.1" in result.stdout
    (frame,) = drawn["scores"].axes[0].patches
    assert tuple(frame.get_center()) == (2, 1)
    panels = drawn["boundaries"].axes
    assert ["winner" in axes.get_title("left") for axes in panels] == [False] * 5 + [True]
    widths = [axes.spines["left"].get_linewidth() for axes in panels]
    assert widths[-1] > max(widths[:-1])

    scores = np.array([[0.5, 0.7], [0.8, 0.9]])
    star = comparison.scores({"lr": ["1", "2"]}, scores, "accuracy", 1).axes[0].lines[-1]
    np.testing.assert_allclose(star.get_xydata(), [[1, 0.85]])


def test_a_clear_winner_is_not_called_a_tie():
    result, _ = sweep("moons", "activation=identity,tanh", more=["--no-plots"])
    assert "activation=tanh" in result.stdout and "told apart" not in result.stdout


def test_different_dev_rows_have_no_winner():
    result, trials = sweep("moons", "dataset.noise=0.1,0.3", more=sets("epochs=20"))
    assert "different dev rows" in result.stdout
    assert len(trials) == 6
    assert Path("sweep/scores.png").exists()
    assert not Path("sweep/best").exists()
    page = page_text("sweep")
    assert "different dev rows" in page and "rank" not in page.lower()


def test_bad_grids_are_refused():
    hundred = ",".join(map(str, range(1, 101)))
    assert "3,000,000" in refusal(
        "sweep", "moons", *(f"--vary={key}={hundred}" for key in ("lr", "epochs", "hidden_size"))
    )
    assert "'hidden_size'" in refusal("sweep", "moons", "--vary=hiden_size=1,2")
    assert "With loss=bce" in refusal("sweep", "iris", "--vary=loss=auto,bce")
    assert "no dev rows" in refusal(
        "sweep", "moons", "--vary=dataset.split=[0.8,0.2,0],[0.8,0,0.2]"
    )
    assert "`recipes` instead" in refusal(
        "sweep", "iris", "--set=preset=tabular", "--vary=minutes=1,2"
    )
    assert "nothing to resume" in refusal("sweep", "--resume", ".")


def test_portfolios_are_trials_too():
    write_table("t.csv", pets())
    fixed = ["dataset.target=y", "folds=2", "epochs=4", "engine=autograd"]
    _, trials = sweep(
        "t.csv", "recipes=1,3", more=[*sets(*fixed, "hidden_size=8"), "--seeds=2", "--no-plots"]
    )
    alone = summary(train("t.csv", *fixed, "hidden_size=8", "recipes=3", "seed=1"))
    assert len(alone["recipes"]) == 3
    assert float(trials[3]["dev_loss"]) == pytest.approx(alone["dev"]["loss"], abs=1e-5)


def rare_table():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 400)).round(2)
    write_table(
        "t.csv", {"a": a, "b": b, "y": np.where(a + rng.normal(0, 0.7, 400) > 1.6, "yes", "no")}
    )
    return ["dataset.target=y", "preset=textbook", "epochs=30"]


@pytest.mark.parametrize(
    ("setting", "column", "figure", "best"),
    [
        ("monitor=roc_auc", "dev_roc_auc", "roc_auc", max),
        ("costs={yes: 9}", "dev_cost_per_row", "cost", min),
    ],
)
def test_variants_are_ranked_by_what_the_user_asked_for(setting, column, figure, best):
    result, trials = sweep(
        "t.csv", "lr=1e-4,0.3", more=[*sets(*rare_table(), setting), "--seeds=1", "--no-plots"]
    )
    values = [float(trial[column]) for trial in trials]
    assert values[0] != values[1]
    assert best(values) == pytest.approx(summary(Path("sweep/best"))["dev"][figure], abs=1e-4)
    header = result.stdout.splitlines()[0]
    places = [
        header.index(name)
        for name in ("dev recall", "dev precision", "average", "dev accuracy", "majority")
    ]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("monitor", "oracle"),
    [("roc_auc", roc_auc_score), ("balanced_accuracy", balanced_accuracy_score)],
)
def test_the_jackknife_counts_weights_and_groups_and_gives_the_standard_error(monitor, oracle):
    rng = np.random.default_rng(0)
    groups = np.arange(200).repeat(2)
    labels, weights = (groups % 3 == 0).astype(int), 1.0 + groups % 7
    encoded = SimpleNamespace(
        rows={"dev": np.arange(400)}, labels=labels, weights=weights, groups=groups
    )
    scores, variances = [], []
    for _ in range(200):
        logits = rng.normal(size=200)[groups] + labels - 0.5
        fitted = SimpleNamespace(
            held_out=metrics.log_softmax(logits[:, None]), classifier=SimpleNamespace(costs=None)
        )
        score, pseudo_values = jackknife(fitted, encoded, Objective(monitor))
        scores.append(score)
        variances.append(pseudo_values.var(ddof=1) / len(pseudo_values))
    assert score == pytest.approx(
        oracle(labels, logits if monitor == "roc_auc" else logits > 0, sample_weight=weights)
    )
    assert np.sqrt(np.mean(variances)) == pytest.approx(np.std(scores), rel=0.15)


NET = """
from torch import nn

def Net(n_inputs, n_outputs):
    return nn.Linear(n_inputs, n_outputs)
"""


def interrupt_once(monkeypatch, owner, name, at_call):
    """Returns the list of that function's calls."""
    calls, original = [], getattr(owner, name)

    def interrupted(*args, **keywords):
        calls.append(args)
        if len(calls) == at_call:
            raise KeyboardInterrupt
        return original(*args, **keywords)

    monkeypatch.setattr(owner, name, interrupted)
    return calls


def test_a_resumed_sweep_trains_only_what_is_left_and_ends_as_if_it_had_never_stopped(
    monkeypatch, tmp_path
):
    Path("net.py").write_text(NET)
    args = [
        "sweep",
        "t.csv",
        *sets(*rare_table()),
        "--vary=momentum=0,0.5,0.9",
        "--model=net.py:Net",
        "--no-plots",
    ]
    whole = cli(*args, "--out=whole")
    assert "changes nothing" in refusal(*args, "--vary=hidden_size=1,2")
    fits = interrupt_once(monkeypatch, sweep_trials, "fit", at_call=2)
    interrupt_once(monkeypatch, results, "write", at_call=1)
    assert (
        "mlpcls sweep --resume parts --model net.py:Net"
        in cli(*args, "--out=parts", status=130).stderr
    )
    assert "--model net.py:Net" in refusal("sweep", "--resume=parts")
    assert "mlpcls sweep --resume" in refusal("evaluate", "parts")

    table = Path("t.csv").read_text()
    Path("t.csv").write_text(table.replace(",no", ",yes", 1))
    assert "has changed" in refusal("sweep", "--resume=parts", "--model=net.py:Net")
    Path("t.csv").write_text(table)

    monkeypatch.chdir("whole")
    resume = ["sweep", "--resume=../parts", "--model=../net.py:Net"]
    # This time it is interrupted while the winner is written.
    assert "mlpcls train" not in cli(*resume, status=130).stderr
    resumed = cli(*resume)
    monkeypatch.chdir(tmp_path)
    assert len(fits) == 4
    assert resumed.stdout.split("\n\n")[:2] == whole.stdout.split("\n\n")[:2]
    for name in ("trials.csv", "best/model.safetensors"):
        assert Path("parts", name).read_bytes() == Path("whole", name).read_bytes()
    left = {path.name for path in Path("parts").iterdir()}
    assert left == {
        "best",
        "trials.csv",
        "scores.png",
        "curves.png",
        "boundaries.png",
        "report.html",
    }


# Sweeps that 0.3.0 left after their first trial. Each `whole.csv` is its result without a stop.
RELEASED = Path(__file__).parent / "unfinished-0.3.0"


@pytest.mark.parametrize("name", ["adjacent-rows", "copies", "order", "only-epochs"])
def test_a_sweep_of_the_last_release_goes_on_with_its_splits_and_its_network(name):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    assert "Resuming after 1 trial" in cli("sweep", "--resume", name, "--no-plots").stderr
    expected = column(read_csv(f"{name}/whole.csv"), "dev_loss")
    losses = column(read_csv(f"{name}/trials.csv"), "dev_loss")
    assert losses == pytest.approx(expected, abs=1e-5)
    assert np.abs(losses - summary(Path(name, "best"))["dev"]["loss"]).min() < 1e-5
    test_accuracy = summary(Path(name, "best"))["test"]["accuracy"]
    assert f"{test_accuracy:.4f}" in cli("evaluate", name).stdout


@pytest.mark.parametrize(("is_older", "n_kept"), [(False, "1 trial"), (True, "0 trials")])
def test_trials_of_an_earlier_portfolio_are_not_ranked_with_todays(is_older, n_kept, monkeypatch):
    write_table("t.csv", pets())
    options = ["--target=y", "--vary=scaling=robust,standard", "--seeds=1", "--no-plots"]
    with monkeypatch.context() as patch:
        interrupt_once(patch, sweep_trials, "fit", at_call=2)
        cli("sweep", "t.csv", *options, *sets("recipes=2", "folds=2"), "--out=sweep", status=130)
    if is_older:
        path = Path("sweep/sweep.json")
        record = json.loads(path.read_text())
        del record["portfolio_version"]
        path.write_text(json.dumps(record))
    assert f"Resuming after {n_kept}" in cli("sweep", "--resume=sweep", "--no-plots").stderr
    assert len(read_csv("sweep/trials.csv")) == 2


def test_a_sweep_of_the_last_release_is_refused_if_its_splits_cannot_be_found():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    Path("log.csv").write_text(Path("log.csv").read_text().replace(",up", ",down", 1))
    assert "an earlier version of mlpcls began" in refusal("sweep", "--resume=adjacent-rows")


def test_a_trials_file_that_excel_holds_open_does_not_end_the_sweep(monkeypatch):
    replace = Path.replace

    def as_on_windows(path, target):
        if target.name == "trials.csv" and target.exists():
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    result, _ = sweep("moons", "epochs=1,2,3", more=["--no-plots"])
    assert "trials-2.csv" in result.stderr
    assert len(read_csv("sweep/trials-2.csv")) == 9


def test_each_variant_has_a_curve_which_ends_where_it_stopped(monkeypatch):
    drawn = {}

    def keep_curves(folder, name, *data):
        if name == "curves":
            drawn.update(data[0])
        return PageFigure(name, b"", 1)

    monkeypatch.setattr(figures, "write_comparison", keep_curves)
    monkeypatch.setattr(render, "draw_run", lambda *args, **keywords: [])
    sweep("iris", "lr=1e9,0.1", more=[*sets("epochs=20", "batch_size=full"), "--seeds=1"])
    assert list(drawn) == ["winner: lr=0.1", "lr=1e9 (diverged)"]
    assert drawn["winner: lr=0.1"].dev_loss == pytest.approx(
        column(read_csv("sweep/best/history.csv"), "dev_loss"), abs=1e-5
    )
    assert len(drawn["lr=1e9 (diverged)"]) == 2


def test_the_figure_of_one_key_has_a_dot_for_each_seed():
    scores = np.array([[0.5, 0.7], [0.8, 0.9], [0.6, np.nan]])
    axes = comparison.scores({"lr": ["0.1", "1", "10"]}, scores, "accuracy").axes[0]
    dots = np.ma.compress_rows(axes.collections[0].get_offsets())
    assert dots[:, 0].round().tolist() == [0, 0, 1, 1, 2]
    assert dots[:, 1].tolist() == [0.5, 0.7, 0.8, 0.9, 0.6]
    np.testing.assert_allclose(axes.lines[0].get_ydata(), [0.6, 0.85, np.nan])
    assert axes.get_xticklabels()[2].get_text() == "10\n(1 failed)"


def test_a_sweep_that_only_diverges_keeps_its_curves():
    cli("sweep", "moons", "--vary=lr=1e20,1e30", "--out=sweep", status=1)
    assert {path.name for path in Path("sweep").iterdir()} == {
        "trials.csv",
        "curves.png",
        "report.html",
    }
    assert "Every trial diverged" in page_text("sweep")


def test_finished_trials_survive_an_interruption():
    process = spawn(
        "sweep", "moons", "--vary=epochs=5,1000000", "--set=engine=autograd", "--out=sweep"
    )
    wait_for(Path("sweep/trials.csv").exists)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert [trial["epochs"] for trial in read_csv("sweep/trials.csv")] == ["5"] * 3


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def is_listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) == 0


def test_an_unreachable_scheduler_is_a_clear_error():
    assert "no Dask scheduler answers" in refusal(
        "sweep", "moons", "--vary=lr=0.1,1", "--scheduler", free_address()
    )


def test_a_worker_chooses_its_own_device(monkeypatch):
    def on_worker(*assignments):
        config = make_config("moons", *assignments)
        encoded = encode_dataset(config, load_builtin(config.dataset))
        # It is planned on this machine, which may have no GPU.
        planned = cluster.build_for_cluster("a cluster", config, encoded)
        with monkeypatch.context() as patch:
            patch.setattr(gpus, "count_gpus", lambda: 1)
            patch.setattr(gpus, "gpu_works", lambda: True)
            recipe = cluster._on_own_device(planned, 1).recipes[0]
        return recipe.config.device, recipe.config.engine

    large = ("hidden_size=[999,999]", "epochs=9999")
    assert on_worker("device=cuda") == on_worker(*large) == ("cuda", "autograd")
    assert (
        on_worker(*large, "engine=backprop")
        == on_worker(*large, "device=cpu")
        == ("cpu", "backprop")
    )
    assert on_worker()[0] == "cpu"


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_stalled_cluster_says_what_it_waits_for(monkeypatch):
    import distributed

    monkeypatch.setattr(cluster, "QUIET_SECONDS", 0.1)
    options = {
        "processes": False,
        "protocol": "inproc://",
        "dashboard_address": None,
        "silence_logs": logging.CRITICAL,
    }
    with (
        distributed.LocalCluster(
            n_workers=1, threads_per_worker=1, memory_limit="1MB", **options
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        wait_for(lambda: client.scheduler_info()["workers"].popitem()[1]["status"] == "paused")
        warnings = []

        def lift_the_limit(message):
            warnings.append(message)
            local.workers[0].memory_manager.memory_limit = 10**12

        monkeypatch.setattr(cluster.log, "warning", lift_the_limit)
        assert list(cluster.run_tasks(client, len, [([],)], shared=[])) == [(0, 0)]
    assert len(warnings) == 1 and "paused" in warnings[0] and "--memory-limit 0" in warnings[0]


def test_dask_workers_give_the_same_trials_even_when_one_is_killed():
    write_table("t.csv", pets())
    args = [
        "sweep",
        "t.csv",
        "--target=y",
        "--vary=hidden_size=2,3,4,5,6,7",
        "--seeds=2",
        "--no-plots",
    ]
    args += sets("epochs=30", "folds=2", "recipes=1", "engine=autograd")
    cli(*args, "--out=here")
    address = free_address()
    with contextlib.ExitStack() as stack:

        def dask(*words):
            command = [
                sys.executable,
                "-m",
                "dask",
                *words,
                "--no-dashboard",
                "--host=127.0.0.1",
                "--dashboard-address=127.0.0.1:0",
            ]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        dask("scheduler", f"--port={address.rpartition(':')[2]}")
        first = dask("worker", address, "--nthreads=1", "--memory-limit=0", "--no-nanny")
        wait_for(lambda: is_listening(address))
        client = stack.enter_context(spawn(*args, "--out=there", "--scheduler", address))
        wait_for(lambda: Path("there/trials.csv").exists() or client.poll() is not None)
        assert client.poll() is None, client.communicate()[1]
        first.kill()  # the only worker, and so the only one that held the data
        assert len(read_csv("there/trials.csv")) < 12
        dask("worker", address, "--nthreads=1", "--memory-limit=0", "--no-nanny")
        errors = client.communicate(timeout=120)[1]
        assert client.returncode == 0, errors
        portfolio = [
            "train",
            "t.csv",
            "--target=y",
            "--no-plots",
            *sets(*SMALL, "engine=autograd", "recipes=2"),
        ]
        cli(*portfolio, "--out=trained-here")
        cli(*portfolio, "--out=trained-there", "--scheduler", address)
    np.testing.assert_allclose(
        weights(Path("trained-there")), weights(Path("trained-here")), atol=1e-5
    )
    assert read_csv("there/trials.csv") == read_csv("here/trials.csv")
