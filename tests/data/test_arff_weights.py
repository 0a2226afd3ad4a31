"""An ARFF file's row weights are the rows' weights, unless the user names others."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import cli, column, predict, train
from tables import spec_of, trained

from mlpcls.data.load import load_file
from mlpcls.errors import InputError

HEADER = "@relation r\n@attribute a real\n@attribute w real\n@attribute y {p,q}\n@data\n"
ENDINGS = ["", ", {2.5}", " {0.5} % checked", ",{4}", " % {9}"] * 8
WEIGHTS = [1, 2.5, 0.5, 4, 1] * 8
ARFF = HEADER + "".join(f"{i / 7},{i + 1},{'pq'[i % 2]}{end}\n" for i, end in enumerate(ENDINGS))


def test_a_row_without_a_weight_weighs_one():
    data = trained(ARFF, target=-1)
    assert (data.target, list(data.columns)) == ("y", ["a", "w"])
    assert data.weights.tolist() == WEIGHTS


def test_the_users_weights_replace_the_files():
    data = trained(ARFF, weight="w")
    assert list(data.columns) == ["a"]
    assert data.weights.tolist() == list(range(1, 41))


def test_files_without_weights_and_earlier_readers_give_none():
    assert trained(HEADER + "1,2,p % {3}\n2,3,q\n" * 9).weights is None
    trained(ARFF)
    assert load_file(spec_of(), version=3).weights is None


@pytest.mark.parametrize(("weight", "message"), [("x", "line 46: the weight"), (-1, "row 41")])
def test_a_faulty_weight_is_refused(weight, message):
    with pytest.raises(InputError, match=message):
        trained(f"{ARFF}1,1,p,{{{weight}}}\n")


def test_a_run_scores_by_the_weights_and_predicts_without_them():
    Path("t.arff").write_text(ARFF)
    run = train("t.arff", "preset=textbook", "epochs=5", target="y")
    cli("evaluate", run)

    Path("new.arff").write_text(ARFF)
    rows = predict(run, "new.arff")
    is_right = [row["prediction"] == "pq"[i % 2] for i, row in enumerate(rows)]
    Path("new.csv").write_text("0,1\n")
    assert column(predict(run, "new.csv"), "p_q")[0] == pytest.approx(column(rows, "p_q")[0])

    Path("new.arff").write_text(ARFF.replace(",1,p\n", ",1,p,{50}\n"))
    score = json.loads(
        cli("evaluate", run / "model.safetensors", "--data=new.arff", "--json").stdout
    )
    assert score["accuracy"] == pytest.approx(np.average(is_right, weights=[50, *WEIGHTS[1:]]))


def test_in_a_folder_a_file_without_weights_weighs_one():
    Path("d").mkdir()
    Path("d/1.arff").write_text(HEADER + "-1,0,p\n-2,0,q\n")
    Path("d/2.arff").write_text(ARFF)
    data = load_file(spec_of("d", target=-1))
    assert (data.target, data.weights.tolist()) == ("y", [1, 1, *WEIGHTS])
