"""From a path or a stream to bytes, and from bytes to text."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Any

from handrail.errors import DataWarning, HandrailError, InputError, warn
from handrail.tables.reading.options import MAX_BYTES

_GUESSED = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MAX_MESS = 0.6  # a short table of accented names looks messier than prose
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
    """The text in UTF-8, without marks. A Western code page is recognised, and warned of."""
    if encoding is None and (b"\0" in content or not _is_utf8(content)):
        from charset_normalizer import from_bytes

        best = from_bytes(content, threshold=_MAX_MESS, cp_isolation=_GUESSED).best()
        if best is None:
            raise InputError(
                "it is not a text table in UTF-8, UTF-16 or a Western encoding. Name its encoding "
                "with --encoding, such as cp1251 or shift_jis; or save it as CSV, xlsx or Parquet."
            )
        if (encoding := best.encoding) == "cp1252":
            warn(
                "The file is not UTF-8, and was read as cp1252. If names look wrong, give "
                "--encoding.",
                DataWarning,
            )
    try:
        content = content.decode(encoding).encode(errors="replace") if encoding else content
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
    return content.isascii() or len(content.decode(errors="ignore").encode()) == len(content)
