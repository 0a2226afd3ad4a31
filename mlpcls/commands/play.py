"""`mlpcls play`. PyTorch loads only once a page has its first frame, and the compiled engine never does."""

import importlib.util
import logging
import threading
import webbrowser

from mlpcls.config.loading import Request
from mlpcls.cores import one_blas_thread
from mlpcls.errors import InputError

EXTRA = ("starlette", "uvicorn", "websockets")
USUAL_PORT = 8765

log = logging.getLogger(__name__)


def play(request: Request, port: int | None, opens_browser: bool) -> None:
    config = request.config()
    if not all(map(importlib.util.find_spec, EXTRA)):
        raise InputError(
            'The playground needs the `play` extra. In mlpcls\'s folder, run: pip install ".[play]"'
        )
    from mlpcls.playground import points, server

    if config.dataset.path:  # read now, so that its faults end the command
        points.numeric_columns(config.dataset)
    with server.listen(USUAL_PORT if port is None else port) as listener:
        host, port = listener.getsockname()
        address = f"http://{host}:{port}/"
        print(address, flush=True)
        log.info("The playground is at this address until you press Ctrl-C.")
        if opens_browser:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        with (
            one_blas_thread()
        ):  # a frame's matrices are small, and idle threads would spin on the browser's core
            server.make_server(config).run([listener])
