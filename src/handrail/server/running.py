"""Listening on an address until the process is told to stop."""

from __future__ import annotations

import signal
import socket
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import uvicorn

from handrail.errors import HandrailWarning, InputError, warn
from handrail.fitted.model import FittedModel
from handrail.server.app import MAX_UPLOAD_SECONDS, create_app
from handrail.server.guards import Guarded, is_loopback

_WORKERS = 4  # so that a slow request does not hold up quick ones, and memory stays bounded


def listening(host: str, port: int) -> socket.socket:
    """A socket on that address. Requests wait in its queue until the server runs."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"Cannot listen on {host!r}, port {port}: {cause}. Give another --host or --port."
        ) from error
    # Without it, the body of each answer waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(model: FittedModel, host: str, port: int, announce: Callable[[str], None]) -> None:
    """`announce` gets the page's address once the model is warm. SIGINT and SIGTERM end it."""
    with listening(host, port) as listener, ThreadPoolExecutor(_WORKERS) as workers:
        address, port = listener.getsockname()[:2]
        if not (is_local := is_loopback(address)):
            warn(
                f"Anyone who can reach {address} can use the model, and rows travel unencrypted. "
                "Put authentication and TLS in front of it.",
                HandrailWarning,
            )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they may quote a row, whose answer has its flags
            config = uvicorn.Config(
                Guarded(create_app(model, workers), host if is_local else None),
                log_level="warning",
                access_log=False,
                server_header=False,
                lifespan="off",
                ws="none",
                timeout_graceful_shutdown=2 * MAX_UPLOAD_SECONDS,
            )
            server = uvicorn.Server(config)
            # Uvicorn raises the signal again after it has stopped, which would kill the process.
            for each in signal.SIGINT, signal.SIGTERM:
                signal.signal(each, server.handle_exit)
            announce(f"http://{f'[{address}]' if ':' in address else address}:{port}/")
            server.run([listener])
