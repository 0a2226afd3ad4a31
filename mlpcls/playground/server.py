"""The web server: the page's files, and a socket for each tab, with one answer for each request."""

import asyncio
import contextlib
import mimetypes
import secrets
import socket
import threading
import weakref
from pathlib import Path

import anyio.to_thread
import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from mlpcls.playground.imports import import_libraries
from mlpcls.playground.saving import saved_reports
from mlpcls.playground.session import Session
from mlpcls.playground.sources import Start

LOOPBACK = "127.0.0.1"
PAGE = Path(__file__).parent / "page"
MAX_REQUEST_BYTES = 2_000_000  # an address holds the drawings
MAX_CLOSED_TABS = 4  # whose sessions are kept, since they may reconnect
HEADERS = [
    # The page and a report each add a policy of their own.
    ("Content-Security-Policy", "frame-ancestors 'none'"),
    # Another version of mlpcls may have had this port.
    ("Cache-Control", "no-cache"),
]


class Sessions:
    """Each tab's session, by an id that its page makes up.

    A session outlives its socket, which closes when the user leaves the page or a laptop sleeps.
    """

    def __init__(self, start: Start) -> None:
        self.start = start
        # A session stays in here while a socket's handler, or `closed`, holds it.
        self.by_tab: weakref.WeakValueDictionary[str, Session] = weakref.WeakValueDictionary()
        self.closed: dict[str, Session] = {}  # the oldest first

    async def open(self, tab: str) -> Session:
        """Return the tab's session, which is new unless the tab has been here before."""
        session = self.by_tab.get(tab)
        if session is None:
            session = await anyio.to_thread.run_sync(Session, self.start)
            self.by_tab[tab] = session
        self.closed.pop(tab, None)
        return session

    def close(self, tab: str, session: Session) -> None:
        """Keep the session of a tab whose socket has closed, in the place of the oldest one."""
        self.closed[tab] = session
        if len(self.closed) > MAX_CLOSED_TABS:
            del self.closed[next(iter(self.closed))]


def listen(port: int) -> socket.socket:
    """Listen on that port, or else on any that is free."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError:
        return socket.create_server((LOOPBACK, 0))


def make_server(start: Start) -> uvicorn.Server:
    """Return a server whose tabs open with what the command line names."""
    # The Windows registry may name another type, which stops the page's modules from loading.
    mimetypes.add_type("text/javascript", ".js")
    importer = threading.Thread(target=import_libraries, daemon=True)
    sessions = Sessions(start)

    async def serve_tab(websocket: WebSocket) -> None:
        await websocket.accept()
        tab = websocket.query_params.get("tab") or secrets.token_hex()
        # Ctrl-C lets a run that is being saved finish. A second Ctrl-C cancels that.
        with contextlib.suppress(WebSocketDisconnect, asyncio.CancelledError):
            session = await sessions.open(tab)
            try:
                async for request in websocket.iter_text():
                    answer = await anyio.to_thread.run_sync(session.answer, request)
                    await websocket.send_text(answer)
                    if importer.ident is None:  # only after the first frame, which it would delay
                        importer.start()
            finally:
                sessions.close(tab, session)

    page = Mount("/", StaticFiles(directory=PAGE, html=True))
    app = Starlette(
        routes=[WebSocketRoute("/session", serve_tab), Route("/reports/{token}", _report), page],
        middleware=[
            Middleware(TrustedHostMiddleware, [LOOPBACK, "localhost"]),
            Middleware(_same_origin_only),
        ],
    )
    config = uvicorn.Config(
        app,
        ws="websockets-sansio",
        ws_max_size=MAX_REQUEST_BYTES,
        ws_per_message_deflate=False,
        headers=HEADERS,
        lifespan="off",
        log_level="warning",
    )
    return uvicorn.Server(config)


def _report(request: Request) -> Response:
    """Serve a saved run's report."""
    path = saved_reports.get(request.path_params["token"])
    if path is None or not path.exists():
        return PlainTextResponse("There is no such report.", 404)
    return FileResponse(path)


def _same_origin_only(app: ASGIApp) -> ASGIApp:
    """Wrap the app so that it refuses requests from other sites.

    Browsers let any site open a socket to any address, but they say which site it is.
    """

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        if headers.get("origin") in (None, f"http://{headers['host']}"):
            await app(scope, receive, send)
        else:
            refusal = PlainTextResponse("Only the playground's own page may ask.", 403)
            await refusal(scope, receive, send)

    return guarded
