"""Containers, network drives, cmd.exe, and errors that only sound like a lack of memory."""

import errno
import sys
from pathlib import Path

import pytest
import torch
import typer
from support import cli, refusal, train

from mlpcls import memory
from mlpcls.commands.exit_status import reported
from mlpcls.errors import InputError
from mlpcls.messages import shell_word


@pytest.mark.parametrize(
    ("word", "on_windows", "elsewhere"),
    [
        ("lr=0.1", "lr=0.1", "lr=0.1"),
        (r"outputs\moons", r"outputs\moons", r"'outputs\moons'"),
        ("R&D 2", '"R&D 2"', "'R&D 2'"),
        ("my runs\\", '"my runs\\\\"', "'my runs\\'"),
        ('{"a b": 5}', '"{""a b"": 5}"', """'{"a b": 5}'"""),
        ("%PATH%", '""^%"PATH"^%""', "%PATH%"),
    ],
)
def test_words_are_quoted_for_the_users_shell(word, on_windows, elsewhere, monkeypatch):
    for platform, wanted in (("win32", on_windows), ("linux", elsewhere)):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            assert shell_word(word) == wanted


@pytest.mark.parametrize(
    ("own_groups", "group_files"),
    [
        (
            "0::/job/step\n",
            {
                "job/memory.max": "500000000\n",
                "job/memory.current": "450000000\n",
                "job/memory.stat": "anon 1\ninactive_file 50000000\n",
                "job/step/memory.max": "max\n",
            },
        ),
        (
            "4:memory:/docker/unseen\n0::/\n",  # a container sees its own group at the top
            {
                "memory/memory.limit_in_bytes": "500000000\n",
                "memory/memory.usage_in_bytes": "450000000\n",
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 50000000\n",
            },
        ),
    ],
)
def test_a_containers_memory_limit_is_obeyed(own_groups, group_files, monkeypatch):
    for name, content in (group_files | {"own": own_groups}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    monkeypatch.setattr(memory, "PROCESS_CGROUPS", Path("own"))
    monkeypatch.setattr(memory, "CGROUP_ROOT", Path())
    memory.require_memory(100_000_000, "the table")
    with pytest.raises(InputError, match=r"0\.1 GB is free"):
        memory.require_memory(100_000_001, "the table")


def fail_with(error):
    def fail(*args):
        raise error

    return fail


@pytest.mark.parametrize(
    ("work", "wanted"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), "Out of memory."),
        (
            fail_with(torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")),
            "Out of memory on the GPU",
        ),
        (
            fail_with(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")),
            "Out of memory on the GPU",
        ),
        (
            fail_with(RuntimeError("CUDA error: an illegal memory access was encountered\nmore")),
            "The GPU failed",
        ),
    ],
)
def test_only_a_lack_of_memory_is_called_that(work, wanted, capsys):
    with pytest.raises(typer.Exit) as ended, reported():
        work()
    assert ended.value.exit_code == 1
    assert wanted in capsys.readouterr().err


def test_a_bug_that_mentions_memory_keeps_its_traceback():
    with pytest.raises(RuntimeError, match="single memory location"), reported():
        torch.zeros(1).expand(3).add_(torch.ones(3))


def test_an_error_in_a_users_module_shows_their_line_even_if_it_mentions_memory():
    Path("net.py").write_text(
        "import torch\ndef Net(n_inputs, n_outputs):\n"
        "    torch.zeros(1).expand(3).add_(torch.ones(3))\n"
    )
    message = refusal("train", "moons", "--model", "net.py:Net")
    assert 'net.py", line 3' in message and "Out of memory" not in message


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_trains(code, monkeypatch):
    monkeypatch.setattr(
        pytest.importorskip("fcntl"), "flock", fail_with(OSError(code, "no locks here"))
    )
    run = train("moons", "epochs=2")
    assert (run / "metrics.json").exists() and not list(run.glob(".*"))


def test_a_diverged_run_is_not_used_in_silence():
    cli("train", "moons", "--set=lr=1e6", "--set=activation=relu", "--no-plots", status=1)
    assert "diverged" in cli("evaluate").stderr
    assert "diverged" not in cli("evaluate", train("moons", "epochs=2")).stderr
