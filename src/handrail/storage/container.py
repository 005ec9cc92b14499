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
from handrail.files import PathLike, atomic_write
from handrail.storage.records import from_record, to_record

FORMAT_VERSION = 2
MOST_UNPACKED_BYTES = 2**31
MOST_JSON_BYTES = 2**26
_MOST_MEMBERS = 10_000
_MOST_EXPANSION = 100  # we store without compression; this allows for a file zipped again


def _digest(members: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name in sorted(members):
        digest.update(f"{name}:{len(members[name])}:".encode())
        digest.update(members[name])
    return digest.hexdigest()


def write_file(path: PathLike, kind: str, content: dict[str, Any]) -> None:
    """Write `content` atomically. The same content always gives the same bytes."""
    arrays: list[np.ndarray] = []
    record = {name: to_record(value, arrays) for name, value in content.items()}
    members = {"model.json": json.dumps(record, indent=1, allow_nan=False).encode()}
    for index, array in enumerate(arrays):
        buffer = io.BytesIO()
        np.lib.format.write_array(
            buffer, np.array(array, order="C"), version=(1, 0), allow_pickle=False
        )
        members[f"arrays/{index}.npy"] = buffer.getvalue()
    if (
        len(members["model.json"]) > MOST_JSON_BYTES
        or sum(map(len, members.values())) > MOST_UNPACKED_BYTES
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


def read_file(path: PathLike, network: Any = None) -> tuple[str, dict[str, Any]]:
    """The file's kind and content. Call it within `reading`."""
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
    record = json.loads(members.pop("model.json"))
    arrays = {
        int(name.removeprefix("arrays/").removesuffix(".npy")): _array(data)
        for name, data in members.items()
    }
    return manifest["kind"], {
        name: from_record(value, arrays, network) for name, value in record.items()
    }


def _members(path: PathLike) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        listed = archive.infolist()
        most = min(MOST_UNPACKED_BYTES, _MOST_EXPANSION * os.stat(path).st_size)
        has_huge_json = any(
            m.filename.endswith(".json") and m.file_size > MOST_JSON_BYTES for m in listed
        )
        if len(listed) > _MOST_MEMBERS or has_huge_json or sum(m.file_size for m in listed) > most:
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
