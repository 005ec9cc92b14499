"""The archive: `model.json`, `arrays/N.npy`, and a `manifest.json` with a digest of them all."""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from importlib import metadata
from typing import Any

import numpy as np

from handrail.errors import HandrailError, ModelFileError
from handrail.storage.migrations import FORMAT_VERSION, migrate
from handrail.utils.files import PathLike, atomic_write

MAX_UNPACKED_BYTES = 2**31
MAX_JSON_BYTES = 2**26
_MAX_MEMBERS = 10_000
_MAX_EXPANSION = 100  # we store without compression; this allows for a file zipped again


def _digest(members: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name in sorted(members):
        digest.update(f"{name}:{len(members[name])}:".encode())
        digest.update(members[name])
    return digest.hexdigest()


def _packed(plain: Any, arrays: list[np.ndarray]) -> Any:
    """Plain data as JSON. Its arrays are appended to `arrays`, and referred to by position."""
    if isinstance(plain, dict):
        return {key: _packed(item, arrays) for key, item in plain.items()}
    if isinstance(plain, list | tuple):
        return [_packed(item, arrays) for item in plain]
    if isinstance(plain, np.ndarray):
        arrays.append(plain)
        return {"type": "array", "index": len(arrays) - 1}
    if isinstance(plain, float) and not math.isfinite(plain):
        return {"type": "float", "value": str(plain)}
    return plain


def _unpacked(text: bytes, arrays: Mapping[int, np.ndarray]) -> Any:
    def resolved(item: dict[str, Any]) -> Any:
        if item.get("type") == "array":
            return arrays[item["index"]]
        return float(item["value"]) if item.get("type") == "float" else item

    return json.loads(text, object_hook=resolved)


def fingerprint(plain: Any) -> str:
    """A digest of plain data."""
    arrays: list[np.ndarray] = []
    digest = hashlib.sha256(json.dumps(_packed(plain, arrays)).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def write_file(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """Write plain data atomically. The same content always gives the same bytes."""
    arrays: list[np.ndarray] = []
    text = json.dumps(_packed(content, arrays), indent=1, allow_nan=False)
    members = {"model.json": text.encode()}
    for index, array in enumerate(arrays):
        buffer = io.BytesIO()
        np.lib.format.write_array(
            buffer, np.array(array, order="C"), version=(1, 0), allow_pickle=False
        )
        members[f"arrays/{index}.npy"] = buffer.getvalue()
    if (
        len(members["model.json"]) > MAX_JSON_BYTES
        or sum(map(len, members.values())) > MAX_UNPACKED_BYTES
    ):
        raise ModelFileError(
            "The model is too large for a model file. Keep fewer draws or categories."
        )
    write_members(path, kind, members)


def write_members(path: PathLike, kind: str, members: Mapping[str, bytes]) -> None:
    """Write the archive with its manifest."""
    manifest = {
        "format": "handrail",
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "written_by": metadata.version("handrail"),
        "sha256": _digest(members),
    }
    with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in {
            "manifest.json": json.dumps(manifest, indent=1).encode(),
            **members,
        }.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, content)


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """A file is untrusted, so whatever goes wrong in making sense of it is the file's fault."""
    try:
        yield
    except HandrailError as error:
        raise ModelFileError(f"Cannot load {path}: {error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ModelFileError(f"Cannot load {path}: {error.strerror}.") from error
    except Exception as error:
        raise ModelFileError(
            f"Cannot load {path}: it is damaged, or is not a handrail file "
            f"({type(error).__name__}: {str(error)[:100]}). Copy it again, or fit again."
        ) from error


def read_file(path: PathLike) -> tuple[str, dict[str, Any]]:
    """The file's kind, and its plain data in the current version. Call it within `reading`."""
    members = _members(path)
    manifest = json.loads(members.pop("manifest.json"))
    if (
        manifest["format"] != "handrail"
        or type(manifest["format_version"]) is not int
        or manifest["format_version"] < 1
    ):
        raise ValueError("its manifest names no known format")
    if manifest["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"it has format version {manifest['format_version']}, which is newer than this release "
            f"reads ({FORMAT_VERSION}). Upgrade handrail."
        )
    if manifest["sha256"] != _digest(members):
        raise ModelFileError(
            "it was altered after it was saved: its checksum does not match. Use the original."
        )
    text, kind = members.pop("model.json"), manifest["kind"]
    arrays = {
        int(name.removeprefix("arrays/").removesuffix(".npy")): _array(data)
        for name, data in members.items()
    }
    return kind, migrate(kind, _unpacked(text, arrays), manifest["format_version"])


def _members(path: PathLike) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        listed = archive.infolist()
        limit = min(MAX_UNPACKED_BYTES, _MAX_EXPANSION * os.stat(path).st_size)
        has_huge_json = any(
            m.filename.endswith(".json") and m.file_size > MAX_JSON_BYTES for m in listed
        )
        if len(listed) > _MAX_MEMBERS or has_huge_json or sum(m.file_size for m in listed) > limit:
            raise ModelFileError("it unpacks to more than a model file may hold.")
        if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in listed):
            raise ValueError("it uses an unknown compression")
        members = {}
        for member in listed:
            if not member.is_dir():
                with archive.open(member) as stream:  # a stated size bounds the read, true or not
                    members[member.filename] = stream.read(member.file_size)
        return members


def _array(data: bytes) -> np.ndarray:
    """Read a .npy member without trusting its header with an allocation."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, by_column, dtype = np.lib.format.read_array_header_1_0(stream)
    if (
        dtype.kind not in "biuf"
        or by_column
        or math.prod(shape) * dtype.itemsize != len(data) - stream.tell()
    ):
        raise ValueError("an array does not match its header")
    array = np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape)
    if not np.isfinite(array).all():
        raise ValueError("an array holds numbers that are not finite")
    return array.astype(dtype.newbyteorder("="))
