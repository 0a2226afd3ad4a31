"""The playground in headless Chromium: its first frame, a control's answer, frames a second, and memory over time.

python benchmarks/play.py [--minutes 60]
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time

import psutil
from common import MLPCLS
from playwright.sync_api import Page, sync_playwright

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
SECONDS = 8  # over which frames are counted
NETWORK = [
    "--set",
    "hidden_size=[16,16,16]",
    "--set",
    "epochs=100000",
]  # on the 1,000 points of `moons`
# Milliseconds from a change of the rate until the browser has drawn the new run's first frame.
CHANGE_A_CONTROL = """async (rate) => {
    const nextPaint = () => new Promise(requestAnimationFrame);
    const started = performance.now();
    Object.assign(document.getElementById("lr"), { value: rate }).dispatchEvent(new Event("change"));
    while (!document.getElementById("formulas").textContent.includes(` ${rate} m`)) await nextPaint();
    await nextPaint();
    return performance.now() - started;
}"""
# Only frames that show a new epoch count.
COUNT_FRAMES = """async (seconds) => {
    const epochs = new Set();
    const end = performance.now() + 1000 * seconds;
    while ((await new Promise(requestAnimationFrame)) < end) epochs.add(document.getElementById("epoch").textContent);
    return (epochs.size - 1) / seconds;
}"""


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def start(page: Page, server: psutil.Popen, started: float) -> None:
    page.goto(server.stdout.readline().strip())
    page.locator("#train-score", has_text="loss").wait_for()
    waited = time.perf_counter() - started
    print(
        f"First frame: {waited:.2f} s after the command (target 3 s), {cpu_seconds(server):.2f} CPU s"
    )
    page.click("#play")
    page.locator("#best").wait_for()
    print(
        f"First trained epoch: {time.perf_counter() - started:.2f} s, {cpu_seconds(server):.2f} CPU s"
    )
    page.wait_for_timeout(2000)  # scikit-learn is still loading, for the findings


def play(page: Page, server: psutil.Process) -> None:
    browser = [each for each in psutil.Process().children(recursive=True) if "chrom" in each.name()]
    server_before = cpu_seconds(server)
    browser_before = cpu_seconds(*browser)
    rate = page.evaluate(COUNT_FRAMES, SECONDS)
    print(f"Frames a second: {rate:.1f} (target 20)")
    print(
        f"  CPU for each, in the server: {1000 * (cpu_seconds(server) - server_before) / SECONDS / rate:.0f} ms"
    )
    print(
        f"  and in the browser: {1000 * (cpu_seconds(*browser) - browser_before) / SECONDS / rate:.0f} ms"
    )
    waits = []
    for step in range(20):
        waits.append(page.evaluate(CHANGE_A_CONTROL, f"{(step + 1) / 200:g}"))
        page.wait_for_timeout(200)
    print(
        f"A control's answer: median {statistics.median(waits):.0f} ms, slowest {max(waits):.0f} ms (target 150 ms)"
    )


def keep_playing(page: Page, server: psutil.Process, minutes: float) -> None:
    """A control and a point each second, which is more than a person gets through."""
    sizes = []
    end = time.monotonic() + 60 * minutes
    while (turn := len(sizes)) < 4 or time.monotonic() < end:
        page.evaluate(CHANGE_A_CONTROL, ("0.2", "0.05")[turn % 2])
        page.click(("#pen-0", "#pen-eraser")[turn % 2])
        page.click("#plane")
        page.evaluate(COUNT_FRAMES, 1)
        sizes.append(
            (
                server.memory_info().rss / 1e6,
                page.evaluate("performance.memory.usedJSHeapSize") / 1e6,
            )
        )
    quarters = [sizes[i * len(sizes) // 4 : (i + 1) * len(sizes) // 4] for i in range(4)]
    for i, name in enumerate(("The server's memory", "The page's heap")):
        medians = ", ".join(
            f"{statistics.median(size[i] for size in quarter):.0f}" for quarter in quarters
        )
        print(f"{name} in each quarter of {minutes:g} minutes: {medians} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--minutes", type=float, default=0.5, help="how long to play while memory is watched"
    )
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        flags = [*FLAGS.split(), "--disable-sync", "--enable-precise-memory-info"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        started = time.perf_counter()
        command = [*MLPCLS, "play", "moons", *NETWORK, "--no-browser"]
        uncompiled = os.environ | {"NUMBA_CACHE_DIR": folder}
        with psutil.Popen(
            command, cwd=folder, env=uncompiled, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                start(page, server, started)
                play(page, server)
                keep_playing(page, server, minutes)
            finally:
                server.kill()


if __name__ == "__main__":
    main()
