"""From a path or a stream to bytes, and from bytes to text."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Any

from handrail.errors import DataWarning, HandrailError, InputError, warn
from handrail.tables.reading.options import MAX_BYTES

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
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
    """The text in UTF-8, without marks. An encoding that had to be guessed is warned of."""
    if encoding is None and content.isascii() and b"\0" not in content:
        return content.removesuffix(b"\x1a")
    if encoding is not None or b"\0" in content or not _is_utf8(content):
        encoding = encoding or _encoding_of(content)
        try:
            content = content.decode(encoding).encode(errors="replace")
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"line {line} is not {encoding} text. Name its encoding with --encoding."
            ) from None
    if b"\0" in content:
        raise InputError(
            "it is not a text table. Save it as CSV, xlsx or Parquet, or give --encoding."
        )
    unmarked = content if content.isascii() else content.replace(codecs.BOM_UTF8, b"")
    return unmarked.removesuffix(b"\x1a")


def _is_utf8(content: bytes) -> bool:
    try:
        chunks = () if content.isascii() else chunks_of(io.BytesIO(content))
        for _ in codecs.iterdecode(chunks, "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def _encoding_of(content: bytes) -> str:
    for mark, encoding in _MARKS:
        if content.startswith(mark):
            return encoding
    head = content[:2000]
    if head.count(0) > len(head) / 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    if _is_utf8(content):
        return "utf-8"
    guess = _guess(content)
    warn(
        f"The file is not UTF-8, and was read as {guess}. If names look wrong, give --encoding.",
        DataWarning,
    )
    return guess


def _guess(content: bytes) -> str:
    # Accents scattered through ASCII are Western European, which detectors get wrong on so little.
    foreign = b"\n".join(line for line in content[:_CHUNK].splitlines() if not line.isascii())[
        :200_000
    ]
    if not re.search(rb"[\x80-\xff]{3}|[\x81\x8d\x8f\x90\x9d]", foreign):
        return "cp1252"
    from charset_normalizer import from_bytes

    best = from_bytes(foreign).best()
    return best.encoding if best else "latin-1"
