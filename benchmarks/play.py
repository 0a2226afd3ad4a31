"""The playground in headless Chromium: its first frame, response time, frame rate and memory."""

import argparse
import itertools
import os
import shutil
import statistics
import subprocess
import tempfile
import time

import common
import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--enable-precise-memory-info",
]
NETWORK = ["--set=hidden_size=[16,16,16]", "--set=epochs=100000"]  # on the 1,000 points of `moons`
COUNTED_SECONDS = 8
N_CHANGES = 20

# Milliseconds from a change of the rate until the browser has drawn the new run's first frame.
CHANGE_A_CONTROL = """async (rate) => {
    const nextPaint = () => new Promise(requestAnimationFrame);
    const started = performance.now();
    const control = document.getElementById("lr");
    control.value = rate;
    control.dispatchEvent(new Event("change"));
    while (!document.getElementById("formulas").textContent.includes(` ${rate} m`)) {
        await nextPaint();
    }
    await nextPaint();
    return performance.now() - started;
}"""
# Only frames that show a new epoch count.
COUNT_FRAMES = """async (seconds) => {
    const epochs = new Set();
    const end = performance.now() + 1000 * seconds;
    while ((await new Promise(requestAnimationFrame)) < end) {
        epochs.add(document.getElementById("epoch").textContent);
    }
    return (epochs.size - 1) / seconds;
}"""


def cpu_seconds(*processes: psutil.Process) -> float:
    times = [process.cpu_times() for process in processes]
    return sum(each.user + each.system for each in times)


def measure_start(page: Page, server: psutil.Popen, started: float) -> None:
    def print_time(event: str) -> None:
        seconds = time.perf_counter() - started
        print(f"{event}: {seconds:.2f} s after the command, {cpu_seconds(server):.2f} CPU s")

    page.goto(server.stdout.readline().strip())
    page.locator("#train-score", has_text="loss").wait_for()
    print_time("First frame (target 3 s)")
    page.click("#play")
    page.locator("#best").wait_for()
    print_time("First trained epoch")
    page.wait_for_timeout(2000)  # scikit-learn is still loading, for the findings


def measure_frames(page: Page, server: psutil.Process) -> None:
    children = psutil.Process().children(recursive=True)
    browser = [process for process in children if "chrom" in process.name()]
    server_before = cpu_seconds(server)
    browser_before = cpu_seconds(*browser)
    frame_rate = page.evaluate(COUNT_FRAMES, COUNTED_SECONDS)
    n_frames = frame_rate * COUNTED_SECONDS
    server_ms = 1000 * (cpu_seconds(server) - server_before) / n_frames
    browser_ms = 1000 * (cpu_seconds(*browser) - browser_before) / n_frames
    print(f"Frames a second: {frame_rate:.1f} (target 20)")
    print(f"  CPU for each: {server_ms:.0f} ms in the server, {browser_ms:.0f} ms in the browser")


def measure_response(page: Page) -> None:
    waits = []
    for step in range(1, N_CHANGES + 1):
        waits.append(page.evaluate(CHANGE_A_CONTROL, f"{step / 200:g}"))
        page.wait_for_timeout(200)
    median = statistics.median(waits)
    print(f"Response time: median {median:.0f} ms, slowest {max(waits):.0f} ms (target 150 ms)")


def measure_memory(page: Page, server: psutil.Process, minutes: float) -> None:
    """Change a control and a point each second, which is more than a person gets through."""
    server_bytes = []
    page_bytes = []
    end = time.monotonic() + 60 * minutes
    for rate, pen in itertools.cycle([("0.2", "#pen-0"), ("0.05", "#pen-eraser")]):
        page.evaluate(CHANGE_A_CONTROL, rate)
        page.click(pen)
        page.click("#plane")
        page.evaluate(COUNT_FRAMES, 1)
        server_bytes.append(server.memory_info().rss)
        page_bytes.append(page.evaluate("performance.memory.usedJSHeapSize"))
        if len(server_bytes) >= 4 and time.monotonic() >= end:
            break

    for name, sizes in {"The server's memory": server_bytes, "The page's heap": page_bytes}.items():
        quarters = np.array_split(sizes, 4)
        medians = ", ".join(f"{np.median(quarter) / 1e6:.0f}" for quarter in quarters)
        print(f"{name} in each quarter of {minutes:g} minutes: {medians} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--minutes", type=float, default=0.5, help="how long to play while memory is watched"
    )
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        started = time.perf_counter()
        command = [*common.MLPCLS, "play", "moons", *NETWORK, "--no-browser"]
        uncompiled = os.environ | {"NUMBA_CACHE_DIR": folder}
        with psutil.Popen(
            command, cwd=folder, env=uncompiled, stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                measure_start(page, server, started)
                measure_frames(page, server)
                measure_response(page)
                measure_memory(page, server, minutes)
            finally:
                server.kill()


if __name__ == "__main__":
    main()
