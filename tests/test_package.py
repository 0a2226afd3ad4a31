"""The wheel, and the docs' limits and links."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from support import ROOT, spawn

from mlpcls import limits


def test_the_wheel_trains_outside_the_checkout(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", "dist", ROOT],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    where = "from mlpcls.config.sources import shipped_configs as s; print(s()['moons'])"
    assert subprocess.check_output(
        [sys.executable, "-c", where], env=installed, text=True
    ).startswith(str(tmp_path))
    assert Path("site/mlpcls/playground/page/index.html").exists()
    assert Path("site/mlpcls/teaching/starters/net.py").exists()
    process = spawn("train", "moons", env=installed)
    assert "Files are in" in process.communicate()[0] and process.returncode == 0
    wanted = "config.yaml model.safetensors history.csv rows.csv metrics.json report.html"
    wanted += " loss.png accuracy.png"
    assert all(
        Path("outputs/moons", name).exists()
        for name in f"{wanted} boundary.png confusion.png data.png".split()
    )


def test_the_docs_state_every_limit_and_link_to_files_that_exist():
    text = (ROOT / "docs/limits.md").read_text(encoding="utf-8")
    assert all(
        f"| {value:,} |" in text
        for name, value in vars(limits).items()
        if name[0].isupper() and name.isupper()
    )
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        assert all(
            (page.parent / link).exists()
            for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
        )
