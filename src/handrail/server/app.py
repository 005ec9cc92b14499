"""The routes."""

from __future__ import annotations

import asyncio
import contextlib
import io
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from importlib import resources
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import handrail
from handrail.errors import InputError
from handrail.fitted.answers import prediction_blocks
from handrail.fitted.explanation import MAX_COLUMNS
from handrail.fitted.model import FittedModel
from handrail.server import description
from handrail.server.calculator import Calculator
from handrail.server.fields import example, fields_of
from handrail.server.guards import error_response
from handrail.server.records import RecordReader, TooLargeError
from handrail.tables.writers import write_json

MAX_BODY_BYTES = 4 * 2**20
MAX_ROWS, MAX_EXPLAINED_ROWS = 10_000, 1_000
MAX_UPLOAD_SECONDS = 30
_FILES = {"calculator.js": "text/javascript", "calculator.css": "text/css"}
_JSON, _HTML = "application/json", "text/html"


def create_app(model: FittedModel, workers: Executor) -> FastAPI:
    """The application, once it has compiled all that it needs.

    The `workers` read and answer the requests, so that a slow one delays no other route.
    """
    fields = fields_of(model)
    reader, calculator = RecordReader(model, fields), Calculator(model, fields)
    typical = example(model, fields)

    def predictions(body: bytes, reasons: int, direction: str | None) -> bytes:
        rows, groups = reader.rows(body, MAX_EXPLAINED_ROWS if reasons else MAX_ROWS)
        blocks = prediction_blocks(
            model, rows, groups, description.LEVEL, reasons=reasons, direction=direction
        )
        write_json(stream := io.BytesIO(), blocks)
        return stream.getvalue()

    def calculation(body: bytes, along: int | None) -> bytes:
        if not (records := reader.records(body, 1)):
            raise InputError("The calculator takes a list of one record.")
        return _encoded(calculator.answer(records[0], along))

    async def answered(request: Request, work: Callable[..., bytes], *options: Any) -> bytes:
        body = await _body(request)
        return await asyncio.get_running_loop().run_in_executor(workers, work, body, *options)

    # FastAPI's pages of documentation load scripts from elsewhere. Its telemetry, if the
    # environment turns it on, records errors' messages, which may quote a row.
    app = FastAPI(
        title="handrail",
        version=handrail.__version__,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    _explain_errors(app)
    schema = description.records_schema(fields, typical, MAX_ROWS)

    @app.post(
        "/predict",
        openapi_extra={"requestBody": {"required": True, **_holding(schema)}},
        responses={
            200: _holding(description.ANSWERS_SCHEMA),
            "4XX": {"description": "Bad input", **_holding(description.ERROR_SCHEMA)},
        },
    )
    async def predict(
        request: Request,
        reasons: Annotated[int, Query(ge=0, le=MAX_COLUMNS)] = 0,
        direction: Literal["up", "down"] | None = None,
    ) -> Response:
        """One answer for each record, in order, with that many `reasons` in words."""
        if unknown := request.query_params.keys() - {"reasons", "direction"}:
            raise InputError(
                f"There is no option {min(unknown)[:60]!r}, only reasons and direction."
            )
        if direction and not reasons:
            raise InputError("direction is that of the reasons, so it needs reasons.")
        return Response(await answered(request, predictions, reasons, direction), media_type=_JSON)

    @app.post("/calculate", include_in_schema=False)
    async def calculate(
        request: Request, along: Annotated[int | None, Query(ge=0)] = None
    ) -> Response:
        return Response(await answered(request, calculation, along), media_type=_HTML)

    about = json.dumps(description.describe(model, fields)).encode()
    app.get("/health", name="health")(_constant(b'{"status": "ok"}', _JSON))
    app.get("/model", name="model")(_constant(about, _JSON))
    page = _encoded(calculator.page(typical))
    app.get("/", include_in_schema=False)(_constant(page, _HTML))
    for name, media_type in _FILES.items():
        content = resources.files(__package__).joinpath(name).read_bytes()
        app.get(f"/{name}", include_in_schema=False)(_constant(content, media_type))
    app.openapi()

    with contextlib.suppress(InputError):  # hard rules may leave a made-up row no answer
        predictions(body := json.dumps([typical]).encode(), 0, None)
        calculation(body, None)
    return app


def _encoded(page: str) -> bytes:
    return page.encode(errors="replace")


def _holding(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {_JSON: {"schema": schema}}}


def _constant(content: bytes, media_type: str) -> Callable[[], Awaitable[Response]]:
    async def route() -> Response:
        return Response(content, media_type=media_type)

    return route


async def _body(request: Request) -> bytes:
    """No more than the limit is ever held, whatever length was announced."""
    body, announced = bytearray(), int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(MAX_UPLOAD_SECONDS):
            chunks = request.stream()
            while max(announced, len(body)) <= MAX_BODY_BYTES:
                if (chunk := await anext(chunks, None)) is None:
                    return bytes(body)
                body += chunk
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(
            408, f"The body did not arrive in {MAX_UPLOAD_SECONDS} seconds"
        ) from None
    raise TooLargeError(f"The body is over {MAX_BODY_BYTES // 2**20} MiB. Send fewer rows at once.")


def _explain_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def of_input(_: Request, error: InputError) -> Response:
        return error_response(413 if isinstance(error, TooLargeError) else 400, str(error))

    @app.exception_handler(RequestValidationError)
    async def of_option(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return error_response(400, f"{first['loc'][-1]}: {first['msg']}.")

    @app.exception_handler(Exception)
    async def of_fault(*_: Any) -> Response:
        return error_response(500, "The server failed. Its log says where.")

    @app.exception_handler(HTTPException)
    async def of_route(_: Request, error: HTTPException) -> Response:
        return error_response(error.status_code, f"{error.detail}.", error.headers)
