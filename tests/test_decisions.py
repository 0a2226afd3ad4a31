"""The guide's commands, and what it says of their output."""

import re
import shlex

import polars as pl
from support import ROOT, SMALL, cli, read_csv, sets

GUIDE = (ROOT / "docs/decisions.md").read_text(encoding="utf-8")
QUICKLY = [*sets(*SMALL, "engine=autograd"), "--no-plots"]


def test_the_guide_can_be_followed():
    (script,) = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    exec(script, {})
    commands = [shlex.split(line)[1:] for line in re.findall(r"(?m)^mlpcls .*", GUIDE)]
    _, plain, costly, _, by_contract, explained, calls, _ = (
        cli(*words, *(QUICKLY if words[0] == "train" else [])) for words in commands
    )

    found = [int(re.search(r"finds (\d+) of", result.stdout)[1]) for result in (plain, costly)]
    assert found[0] < found[1]
    assert "{yes: 5}" in plain.stdout
    assert re.search(r"(?m)^two years .* 0 of \d", by_contract.stdout)
    assert re.search(r"(?m)^contract .* from [\d.]+ for monthly .*down", explained.stdout)
    assert re.search(r"(?m)^tenure .* falls", explained.stdout)
    assert explained.stdout.splitlines()[4].startswith("region")
    riskiest = max(read_csv("calls.csv"), key=lambda row: float(row["p_yes"]))
    assert "contract = monthly (+0." in riskiest["reason_1"] + riskiest["reason_2"]
    assert list(read_csv("submission.csv")[0]) == ["customer_id", "churn"]

    assert "unlike" not in calls.stderr
    pl.read_csv("next_month.csv").with_columns(pl.col("charges") * 100).write_csv("next_month.csv")
    assert (
        "charges: 100% of the values are outside" in cli("predict", "--data=next_month.csv").stderr
    )
