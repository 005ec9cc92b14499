"""What holds for every request: whose `Host` is answered, the headers, and what is logged."""

from __future__ import annotations

import ipaddress
import json
import logging
import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        b"img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


def error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """``{"error": message}``, in ASCII, since a message may quote half of a character."""
    return Response(json.dumps({"error": message}), status, headers, "application/json")


def is_loopback(name: str) -> bool:
    """Whether a host's name or address can only mean this machine."""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"


@dataclass(frozen=True)
class Guarded:
    """An application behind those guards.

    Attributes:
        local_name: On loopback, the name that it was started under. A page on another site can
            point its own name at this machine, so no other `Host` is answered. Elsewhere, None.
    """

    app: ASGIApp
    local_name: str | None

    def _is_foreign(self, host: str) -> bool:
        name = re.sub(r":\d*$", "", host).removeprefix("[").removesuffix("]").lower()
        return (
            self.local_name is not None
            and name != self.local_name.lower()
            and not is_loopback(name)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        app = self.app
        if self._is_foreign(Headers(scope=scope).get("host", "")):
            app = error_response(
                400, "This server answers only to a Host of localhost or 127.0.0.1."
            )
        try:
            await app(scope, receive, with_headers)
        except Exception as error:  # its message may quote a row, so only its place is logged
            place = "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger(__name__).error(
                "%s while answering:\n%s", type(error).__name__, place
            )
