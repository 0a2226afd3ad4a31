"""The page itself, in headless Chromium, or in the Firefox whose path is in the variable FIREFOX.

Playwright 1.60 drives Firefox ESR 153. Playwright 1.66 sends it a command that it doesn't know.
"""

import os
import re
import shlex
import shutil
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest
from playing import serving
from playwright.sync_api import expect, sync_playwright
from support import pets, read_csv, train, wait_for, weights, write_table

CHROMIUM = (
    shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
)
FIREFOX = os.environ.get("FIREFOX")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = "<b id=made>x</b>"
# The browser itself reports a socket that it closes, and each try to reach a server that has ended.
LOST_CONNECTION = re.compile("WebSocket connection to|ERR_CONNECTION_REFUSED")
PATIENCE = 60_000  # milliseconds

pytestmark = pytest.mark.skipif(not (CHROMIUM or FIREFOX), reason="needs Chromium on PATH")


@pytest.fixture
def page():
    expect.set_options(timeout=PATIENCE)
    faults = []
    with sync_playwright() as playwright:
        if FIREFOX:
            browser = playwright.firefox.launch(executable_path=FIREFOX, channel="moz-firefox")
        else:
            # Playwright turns the back/forward cache off, but users have it on.
            browser = playwright.chromium.launch(
                executable_path=CHROMIUM,
                args=FLAGS,
                ignore_default_args=["--disable-back-forward-cache"],
            )
        own = browser.new_page(viewport={"width": 1280, "height": 720})
        own.set_default_timeout(PATIENCE)
        own.on("pageerror", lambda error: faults.append(error.stack))
        own.on("console", lambda note: faults.append(note.text))
        yield own
        browser.close()
    assert not [fault for fault in faults if not LOST_CONNECTION.search(fault)]


def pictures(page):
    """What each of the three canvases shows."""
    script = "id => document.getElementById(id).toDataURL()"
    return {page.evaluate(script, canvas) for canvas in ("plane", "network", "curves")}


def open_page(page, host, address=""):
    page.goto(f"http://{host}/#{address}")
    expect(page.locator("#train-score")).to_contain_text("%")
    page.select_option("#speed", "fast")


def click_at_once(page, *ids):
    """Click these buttons before the server can answer the first."""
    page.evaluate("ids => ids.forEach(id => document.getElementById(id).click())", ids)


def test_a_lesson_from_play_to_a_repeated_run(page):
    columns = pets(labels=(MARKUP, "dog"))
    write_table("pets.csv", {MARKUP: columns.pop("a"), **columns})
    with serving("pets.csv", "epochs=40", target="y") as host:
        page.goto(f"http://{host}/")
        expect(page.locator("#train-score")).to_contain_text("%")
        expect(page.locator("#pen-0")).to_have_text(MARKUP)
        untrained = pictures(page)
        page.select_option("#speed", "fast")
        page.get_by_role("button", name="Play").click()
        expect(page.locator("#clock")).to_have_text("Finished at40")
        assert not pictures(page) & untrained

        # A control starts the run again. Its finding is applied.
        page.get_by_label("Activation").select_option("sigmoid")
        page.get_by_label("Initialisation").select_option("zeros")
        page.locator("#apply-symmetric").click()
        expect(page.get_by_label("Initialisation")).to_have_value("xavier")

        # A size past the limits gets a message, and the control springs back.
        page.get_by_label("Units in layer 1").fill("5000")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("past the limit")
        expect(page.get_by_label("Units in layer 1")).to_have_value("16")
        expect(page.get_by_label("Units in layer 1")).not_to_be_focused()
        page.get_by_label("Units in layer 1").press("ArrowDown")
        expect(page.locator("#depth")).to_contain_text("49 parameters")

        # Drawing and erasing, with the mouse and then with the keyboard.
        expect(page.locator("#split")).to_contain_text("77 train, 19 dev")
        plane = page.locator("#plane").bounding_box()
        page.locator("#pen-1").click()
        page.mouse.move(plane["x"] + 45, plane["y"] + 8)
        page.mouse.down()
        page.mouse.move(plane["x"] + 145, plane["y"] + 8, steps=4)
        page.mouse.up()
        expect(page.locator("#split")).to_contain_text("81 train, 20 dev")

        # A stroke is undone as a whole, and a reload and Back keep the settings and the drawing.
        page.keyboard.press("Control+z")
        expect(page.locator("#split")).to_contain_text("77 train, 19 dev")
        page.get_by_role("button", name="Redo").click()
        expect(page.locator("#split")).to_contain_text("81 train, 20 dev")
        page.locator("#epochs").fill("1,000")
        page.keyboard.press("Enter")
        page.wait_for_function("() => location.hash.includes('epochs=1000')")
        page.evaluate("history.back()")
        expect(page.locator("#epochs")).to_have_value("40")
        page.reload()
        expect(page.locator("#split")).to_contain_text("81 train, 20 dev")
        expect(page.locator("#depth")).to_contain_text("49 parameters")
        page.locator("#lr").fill("7")
        page.keyboard.press("Escape")
        expect(page.locator("#lr")).to_have_value("0.2")
        page.select_option("#speed", "fast")

        page.locator("#pen-eraser").press("Enter")
        page.mouse.click(plane["x"] + 45, plane["y"] + 8)
        page.locator("#add-class").press("Enter")
        expect(page.locator("#pen-2")).to_have_attribute("aria-pressed", "true")
        page.locator("#plane").press("ArrowRight")
        page.keyboard.press("Enter")
        expect(page.locator("#formulas")).to_contain_text("softmax")

        page.keyboard.press("r")
        page.keyboard.press("n")
        expect(page.locator("#clock")).to_have_text("Epoch1")
        page.keyboard.press("p")
        expect(page.locator("#clock")).to_have_text("Finished at40")
        page.get_by_label("Epoch shown").press("ArrowLeft")
        expect(page.locator("#clock")).to_have_text("Epoch39")
        page.keyboard.press("n")
        expect(page.locator("#clock")).to_have_text("Finished at40")
        page.keyboard.press("n")
        expect(page.locator("#clock")).to_have_text("Finished at41")
        page.keyboard.press("p")
        expect(page.locator("#clock")).to_have_text("Finished at100")
        page.locator("#network").press("ArrowDown")
        expect(page.locator("#caption")).to_contain_text("Unit 1 of layer 1")
        network = page.locator("#network").bounding_box()
        page.mouse.move(network["x"] + 30, network["y"] + network["height"] / 2 - 45)
        expect(page.locator("#caption")).to_contain_text(f"Input {MARKUP}")

        page.get_by_role("button", name="Save run").press("Enter")
        expect(page.locator("#saved-config")).to_contain_text("path: points.csv")
        expect(page.locator("#saved-score")).to_contain_text("Test accuracy")
        assert page.locator("#made").count() == 0
        folder = Path(page.inner_text("#saved-folder"))
        config = shlex.split(page.inner_text("#saved-command"), posix=False)[-1]
        with urlopen(f"http://{host}/{page.get_attribute('#saved-report', 'href')}") as report:
            assert report.read() == (folder / "report.html").read_bytes()
        page.get_by_role("button", name="Close").click()

    for name in ("Play", "Save run"):
        expect(page.locator("#ended")).to_be_visible()
        page.get_by_role("button", name=name).click()
    expect(page.locator("#save")).to_have_text("Save run")

    assert len(read_csv(folder / "points.csv")) == 120 + 5 - 1 + 1
    assert np.array_equal(weights(train(config)), weights(folder))


@pytest.mark.skipif(bool(FIREFOX), reason="sets Chromium's back/forward cache")
def test_back_from_another_page_shows_the_run_and_plays_on(page):
    with serving("moons", "epochs=10") as host:
        open_page(page, host)
        page.click("#play")
        expect(page.locator("#clock")).to_have_text("Finished at10")
        page.evaluate(
            "addEventListener('pageshow', (event) => window.isFromCache = event.persisted)"
        )
        page.goto("data:text/html,Another page")

        # Playwright loses sight of a page that comes from the cache, so Chromium is asked directly.
        devtools = page.context.new_cdp_session(page)

        def evaluate(script):
            answer = devtools.send("Runtime.evaluate", {"expression": script})
            return answer["result"].get("value")

        evaluate("history.back()")
        wait_for(lambda: evaluate("window.isFromCache"), seconds=30)

        def steps_on():
            evaluate("document.getElementById('step').click()")
            return int(evaluate("document.getElementById('epoch').textContent")) != 10

        wait_for(steps_on, seconds=30)
        assert int(evaluate("document.getElementById('epoch').textContent")) > 10
        assert evaluate("document.getElementById('ended').hidden")


def test_the_page_goes_on_with_a_server_that_is_started_again(page):
    with serving() as host:
        open_page(page, host, "hidden_size=3")
    expect(page.locator("#ended")).to_be_visible()
    with serving(port=int(host.rpartition(":")[2])):
        expect(page.locator("#ended")).to_be_hidden()
        page.click("#step")
        expect(page.locator("#clock")).to_have_text("Epoch1")
        expect(page.locator("#depth")).to_contain_text("13 parameters")


def test_quick_clicks_do_what_slow_ones_do_and_can_be_undone(page):
    clock = page.locator("#clock")
    with serving("moons", "epochs=10") as host:
        open_page(page, host)
        click_at_once(page, "more-layers", "more-layers", "more-layers", "fewer-layers")
        page.click("#play")
        expect(clock).to_have_text("Finished at10")
        expect(page.locator("#depth")).to_contain_text("3 hidden layers")
        click_at_once(page, "step", "step")
        expect(clock).to_have_text("Finished at12")
        click_at_once(page, "undo", "undo")
        expect(clock).to_have_text("Finished at10")

        page.click("#reset")
        expect(clock).to_have_text("Epoch0")
        page.click("#undo")
        expect(clock).to_have_text("Finished at10")
        page.click("#redo")
        expect(clock).to_have_text("Epoch0")
        page.click("#undo")
        expect(clock).to_have_text("Finished at10")

        click_at_once(page, "play", "play", "step")  # on to 30 epochs, and paused again
        expect(clock).to_have_text("Epoch11")
        expect(page.locator("#epochs")).to_have_value("30")


def test_small_windows_show_the_axes_and_a_whole_finding(page):
    with serving("iris", "init=zeros", "epochs=10") as host:
        open_page(page, host)
        page.click("#play")
        sizes = [(600, 840), (768, 1024), (1024, 768), (800, 600), (1024, 600), (1280, 600)]
        for width, height in sizes:
            page.set_viewport_size({"width": width, "height": height})
            page_size = page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]")
            assert page_size == [width, height]
            for selector in ("#axis-1", ".finding p", ".finding button"):
                expect(page.locator(selector).first).to_be_in_viewport(ratio=0.99, timeout=10_000)
