"""`mlpcls play`: serves the playground to a browser on this computer.

PyTorch loads only once a page has its first frame, and the compiled engine never does.
"""

import importlib.util
import logging
import threading
import webbrowser

from mlpcls.config.loading import Request
from mlpcls.cores import one_blas_thread
from mlpcls.errors import InputError

SERVER_PACKAGES = ("starlette", "uvicorn", "websockets")  # from the `play` extra
DEFAULT_PORT = 8765

log = logging.getLogger(__name__)


def play(request: Request, port: int | None, opens_browser: bool) -> None:
    """Print the playground's address, and serve it there until the user presses Ctrl-C."""
    config = request.config()
    _require_server_packages()
    from mlpcls.playground import server, sources

    start = sources.read_start(config)  # a fault in the table ends the command here
    if port is None:
        port = DEFAULT_PORT

    with server.listen(port) as listener:
        host, bound_port = listener.getsockname()
        address = f"http://{host}:{bound_port}/"
        print(address, flush=True)
        log.info("The playground is at this address until you press Ctrl-C.")
        if opens_browser:
            # In a thread, since some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        # A frame's matrices are small, and idle BLAS threads would spin on the browser's core.
        with one_blas_thread():
            server.make_server(start).run([listener])


def _require_server_packages() -> None:
    """Raise an InputError that says what to install, if a package of the server is missing."""
    if not all(importlib.util.find_spec(package) for package in SERVER_PACKAGES):
        raise InputError(
            'The playground needs the `play` extra. In mlpcls\'s folder, run: pip install ".[play]"'
        )
