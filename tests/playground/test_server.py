import http.client
import importlib.util
import json
import re
import signal
import socket
import sys

import pytest
from playing import serving
from support import pets, refusal, spawn, write_table
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from mlpcls.playground.server import PAGE


@pytest.fixture(scope="module")
def host():
    with serving() as own:
        yield own


def tab_on(host, query="", **options):
    return connect(f"ws://{host}/session{query}", proxy=None, open_timeout=120, **options)


def ask(tab, do, **request):
    tab.send(json.dumps({"do": do, **request}))
    return json.loads(tab.recv())


def get(host, path="/", **headers):
    connection = http.client.HTTPConnection(host)
    connection.request("GET", path, headers=headers)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def test_only_its_own_host_and_origin_are_answered(host):
    assert host.startswith("127.0.0.1:")
    assert get(host).status == get(host, Host=host.replace("127.0.0.1", "localhost")).status == 200
    assert get(host, Host="elsewhere.test").status == 400
    assert get(host, Origin="http://elsewhere.test").status == 403
    assert get(host, "/../server.py").status == 404
    assert get(host, "/reports/unknown").status == 404
    for origin in ("http://elsewhere.test", "http://127.0.0.1:1", "null"):
        with pytest.raises(InvalidStatus, match="403"), tab_on(host, origin=origin):
            pass
    with tab_on(host, origin=f"http://{host}") as tab:
        assert ask(tab, "open")["setup"]["settings"]["dataset"] == "moons"


def test_the_page_needs_nothing_from_the_network(host):
    assert "default-src 'self'" in (PAGE / "index.html").read_text(encoding="utf-8")
    assert get(host).getheader("Content-Security-Policy") == "frame-ancestors 'none'"
    assert get(host, "/main.js").getheader("Content-Type").startswith("text/javascript")
    for path in PAGE.iterdir():
        text = path.read_text(encoding="utf-8")
        assert not re.search(r"https?://(?!www.w3.org)|innerHTML", text), path


def test_tabs_keep_apart_and_a_frame_takes_only_some_of_many_epochs(host):
    with tab_on(host) as first, tab_on(host) as second:
        before = ask(second, "open")["frame"]
        ask(first, "change", settings={"epochs": "100000"})
        assert 0 < ask(first, "advance", speed=100_000)["frame"]["epoch"] < 100_000
        assert ask(second, "inspect")["frame"] == before
        second.send("not JSON")
        assert json.loads(second.recv())["message"]


def test_a_tab_that_reconnects_finds_its_run(host):
    with tab_on(host, "?tab=sleeper") as tab:
        settings = ask(tab, "open")["setup"]["settings"]
        before = ask(tab, "step")
    with tab_on(host, "?tab=sleeper") as tab:
        after = ask(tab, "open", settings=settings, run_id=before["runId"])
    assert after["frame"] == before["frame"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_a_taken_port_gives_way_and_ctrl_c_ends_it_cleanly():
    write_table("pets.csv", pets())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        process = spawn("play", "pets.csv", "--target", "y", "--port", port, "--no-browser")
        try:
            address = re.fullmatch(r"http://(127.0.0.1:(\d+))/\n", process.stdout.readline())
            assert int(address[2]) != port
            with tab_on(address[1]) as tab:
                assert ask(tab, "advance")["setup"]["classes"] == ["cat", "dog"]
                process.send_signal(signal.SIGINT)
                _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130
    assert errors.endswith("Ctrl-C.\nInterrupted.\n")


def test_a_table_that_cannot_be_drawn_is_refused():
    write_table("pets.csv", pets())
    assert "has only 'a'" in refusal("play", "pets.csv", "--target", "y", "--set", "dataset.drop=b")
    write_table("many.csv", pets(310) | {"y": [f"kind {i % 31}" for i in range(310)]})
    assert "limit of 30" in refusal("play", "many.csv", "--target", "y")


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert 'pip install ".[play]"' in refusal("play")
