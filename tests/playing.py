"""Ways to use the playground as its page does."""

import base64
import contextlib
import json
import threading

import numpy as np
from support import make_config

from mlpcls.playground import server
from mlpcls.playground.session import Session
from mlpcls.playground.sources import read_start


class Tab:
    """A session without a socket. Like the page, it keeps the latest of each answer's parts."""

    def __init__(self, source="moons", *assignments, target=None):
        self.session = Session(read_start(make_config(source, *assignments, target=target)))
        self.ask("open")

    def ask(self, do, **request):
        answer = json.loads(self.session.answer(json.dumps({"do": do, **request})))
        self.message = None
        self.note = None
        vars(self).update(answer)
        return answer

    def set(self, key, value):
        return self.ask("change", settings={key: value})

    @property
    def address(self):
        """What the page keeps for an undo, as the arguments of the request "open"."""
        return {"settings": self.setup["settings"], "run_id": self.runId}

    def apply(self):
        return self.ask("change", settings=self.frame["findings"][0]["changes"])

    def train(self, n_epochs=100_000):
        self.session.run.advance(n_epochs)
        return self.ask("inspect")["frame"]

    @property
    def weights(self):
        return self.session.run.weights[self.frame["epoch"]]

    def control(self, key):
        return next(control["value"] for control in self.setup["controls"] if control["key"] == key)

    @property
    def codes(self):
        return [finding["code"] for finding in self.frame["findings"]]


def pixels(packed):
    return np.frombuffer(base64.b64decode(packed), np.uint8)


@contextlib.contextmanager
def serving(source="moons", *assignments, target=None, port=0):
    """The host and port of a server in this process."""
    own = server.make_server(read_start(make_config(source, *assignments, target=target)))
    with server.listen(port) as listener:
        host = "{}:{}".format(*listener.getsockname())
        thread = threading.Thread(target=own.run, args=[[listener]])
        thread.start()
        try:
            yield host
        finally:
            own.should_exit = True
            thread.join()
