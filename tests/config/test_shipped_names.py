"""Names that mean both something shipped and something in the working folder."""

from pathlib import Path

import pytest
from support import cli, make_config, pets, summary, train, write_table

from mlpcls.config.loading import Request


def test_a_users_folder_with_a_shipped_name_is_trained_on():
    Path("digits").mkdir()
    write_table("digits/part.csv", pets())
    options = ["--target=y", "--set=epochs=2", "--set=folds=1", "--no-plots", "--quiet"]
    result = cli("train", "digits", "--out=run", *options)
    assert "Using your ./digits" in result.stderr
    assert summary(Path("run"))["test"]["classes"] == ["cat", "dog"]


def test_a_users_file_with_a_shipped_name_is_used_with_a_warning(caplog):
    write_table("iris", pets())
    assert make_config("./iris", target="y").dataset.path == str(Path("iris").absolute())
    assert not caplog.text
    assert make_config("iris", target="y").dataset.path == str(Path("iris").absolute())
    assert "mlpcls init iris" in caplog.text


@pytest.mark.parametrize("out", ["moons", "moons/first"])
def test_a_run_folder_does_not_hide_the_shipped_config(out, caplog):
    train("moons", "epochs=1", out=out)
    assert make_config("moons").dataset.name == "moons"
    assert not caplog.text


def test_neither_does_an_empty_folder_or_a_sweeps(caplog):
    Path("moons").mkdir()
    options = ["--vary=lr=0.1,1", "--seeds=1", "--set=epochs=1", "--no-plots"]
    assert "Using" not in cli("sweep", "moons", "--out=moons", *options).stderr
    assert make_config("moons").dataset.name == "moons"
    assert not caplog.text


def test_an_edited_config_or_a_table_is_not_passed_over_in_silence(caplog):
    cli("init", "moons")
    shipped = make_config("moons")
    assert not caplog.text
    Path("moons.yaml").write_text("dataset: moons\nepochs: 7")
    write_table("moons.csv", pets())
    assert make_config("moons") == shipped
    assert "not your moons.yaml" in caplog.text
    assert "not your moons.csv" in caplog.text


@pytest.mark.parametrize("arguments", [["c.yaml"], ["moons", "dataset=wine"]])
def test_a_builtin_data_set_does_not_hide_a_folder_in_silence(arguments, caplog):
    Path("c.yaml").write_text("dataset: wine")
    Path("wine").mkdir()
    write_table("wine/part.csv", pets())
    assert make_config(*arguments).dataset.name == "wine"
    assert "write ./wine" in caplog.text


def test_a_config_that_mlpcls_chose_is_the_shipped_one(caplog):
    write_table("moons", pets())
    assert Request("moons", is_shipped=True).config().dataset.name == "moons"
    assert not caplog.text
