"""Servers on loopback, and a client for them."""

import contextlib
import http.client
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import uvicorn

from handrail.server.app import create_app
from handrail.server.guards import Guarded
from handrail.server.running import listening


@contextlib.contextmanager
def served(model):
    """The port of a server in this process, which starts sooner than the command."""
    with listening("127.0.0.1", 0) as listener, ThreadPoolExecutor(2) as workers:
        app = Guarded(create_app(model.fitted_model_, workers), "127.0.0.1")
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def started(*command, **options):
    """The process of `handrail serve`, and its port."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--port", "0"], **pipes, **options) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("The calculator is at http://127.0.0.1:"), process.stderr.read()
            yield process, int(line.rsplit(":", 1)[1].strip("/\n"))
        finally:
            process.kill()


def call(port, path, body=None, **headers):
    """A POST if there is a body, which is sent as JSON if it is a list."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        body = json.dumps(body) if isinstance(body, list) else body
        client.request("GET" if body is None else "POST", path, body, headers)
        reply = client.getresponse()
        text = reply.read().decode()
    is_json = reply.getheader("content-type") == "application/json"
    return SimpleNamespace(status=reply.status, text=text, json=is_json and json.loads(text))
