"""From a path or a stream to bytes, and from bytes to text."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import os
import re
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO, Any

from handrail.errors import DataWarning, HandrailError, InputError, warn
from handrail.tables.reading.options import MAX_BYTES

_CHUNK = 2**24


def require_size(size: int) -> None:
    """Refuse a file that unpacks to more than the limit."""
    if size > MAX_BYTES:
        raise InputError(
            f"it holds more than {MAX_BYTES / 2**30:g} GiB once unpacked. Split it, or sample it."
        )


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """These libraries raise all sorts of things for a damaged file."""
    try:
        yield
    except HandrailError:
        raise
    except Exception as error:
        raise InputError(
            f"it is not a readable {kind} file ({type(error).__name__}: {str(error)[:100]}). Save "
            "it again."
        ) from error


def _bounded(stream: IO[Any] | gzip.GzipFile) -> bytes:
    content = io.BytesIO()  # it grows in place, where joining chunks would hold them all twice
    while chunk := stream.read(_CHUNK):
        require_size(content.tell() + len(chunk))
        content.write(chunk.encode("utf-8", "replace") if isinstance(chunk, str) else chunk)
    return content.getvalue()


def source_name(source: Any) -> str:
    """What messages call the source."""
    if isinstance(source, str | os.PathLike):
        return "standard input" if os.fspath(source) == "-" else str(os.fspath(source))
    return str(getattr(source, "name", "the table"))


def read_bytes(source: Any) -> bytes:
    """The content, unpacked if it is gzip. `source` is a path, "-" or an open file."""
    try:
        if hasattr(source, "read"):
            content = _bounded(source)
        elif not isinstance(source, str | os.PathLike):
            raise InputError(f"pass a path or an open file, not a {type(source).__name__}.")
        elif os.fspath(source) == "-":
            content = _bounded(sys.stdin.buffer)
        else:
            with open(source, "rb") as stream:
                require_size(os.fstat(stream.fileno()).st_size)
                content = stream.read() if os.path.isfile(source) else _bounded(stream)
        return (
            _bounded(gzip.GzipFile(fileobj=io.BytesIO(content)))
            if content[:2] == b"\x1f\x8b"
            else content
        )
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"it is a damaged gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise InputError(f"{error.strerror or error}.") from error


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    """A stream, in parts of a size that costs little memory."""
    return iter(lambda: stream.read(_CHUNK // 64), b"")


def as_utf8(content: bytes, encoding: str | None) -> bytes:
    """The text in UTF-8, without marks. Unless it is in a form of Unicode, it must be Western."""
    encoding = encoding or _encoding_of(content)
    try:
        if encoding != "utf-8" or not content.isascii():
            content = content.decode(encoding).encode(errors="replace").replace(BOM_UTF8, b"")
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"it is not a text table in {encoding}: see line {line}. Name its encoding with "
            "--encoding; or save it as CSV, xlsx or Parquet."
        ) from None
    if b"\0" in content:
        raise InputError(
            "it is not a text table. Save it as CSV, xlsx or Parquet, or give --encoding."
        )
    return content.removesuffix(b"\x1a")


def _encoding_of(content: bytes) -> str:
    # Western accents come one or two at a time. Whole words of them are another alphabet's.
    encoding = json.detect_encoding(content)
    if encoding != "utf-8" or content.isascii() or "\ufffd" not in content.decode(errors="replace"):
        return encoding
    if re.search(rb"[\x80-\xff]{3}", content) or b"\0" in content:
        return encoding
    warn(
        "The file is not UTF-8, and was read as cp1252. If names look wrong, give --encoding.",
        DataWarning,
    )
    return "cp1252"
