"""A zip of a JSON manifest and `.npy` arrays. The arrays are aligned, so processes can map and share them."""

import io
import json
import mmap
import os
import struct
import sys
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from trustjax.files import PathLike
from trustjax.threads import in_chunks

_MANIFEST = "trustjax.json"
_ALIGNMENT = 64  # an `.npy` header pads itself to this
_HEADER_BYTES = 30 + 20  # of a member before its name, and its 64-bit sizes
_WORTH_MAPPING = 32 << 20  # bytes; a smaller file is read, and so survives even being overwritten in place


def write(file: BinaryIO, manifest: Any, arrays: Sequence[np.ndarray]) -> None:
    """The arrays are the members `0.npy`, `1.npy` and so on. Nothing is compressed."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for number, array in enumerate(arrays):
            info = zipfile.ZipInfo(f"{number}.npy")
            padding = -(file.tell() + _HEADER_BYTES + len(info.filename) + 4) % _ALIGNMENT
            info.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            with archive.open(info, "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array), allow_pickle=False)


def read(path: PathLike) -> tuple[Any, dict[int, np.ndarray]]:
    """The manifest and the arrays, after checking every member's checksum. Writing to an array changes no file."""
    with open(path, "rb") as file, zipfile.ZipFile(file) as archive:
        members = {info.filename: info for info in archive.infolist()}
        if any(info.compress_type != zipfile.ZIP_STORED for info in members.values()):  # it could unpack to any size
            raise zipfile.BadZipFile
        manifest = json.loads(archive.read(members.pop(_MANIFEST)))
        size = os.fstat(file.fileno()).st_size
        if size >= _WORTH_MAPPING and sys.platform != "win32":  # where a mapped file could not be replaced
            content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
        else:
            file.seek(0)
            content = np.fromfile(file, np.uint8)
    infos = list(members.values())
    arrays = in_chunks(lambda at, _: [_array(content, info) for info in infos[at : at + 1]], len(infos), 1)
    return manifest, {int(name.removesuffix(".npy")): array for name, (array,) in zip(members, arrays, strict=False)}


def _array(content: np.ndarray, info: zipfile.ZipInfo) -> np.ndarray:
    start = info.header_offset + 30 + sum(struct.unpack_from("<HH", content.data, info.header_offset + 26))
    member = content[start : start + info.file_size]
    header = io.BytesIO(member[:4096].tobytes())
    if zlib.crc32(member.data) != info.CRC or np.lib.format.read_magic(header) != (1, 0):
        raise zipfile.BadZipFile
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(header)
    if dtype.kind not in "biuf":
        raise zipfile.BadZipFile
    # SciPy would copy an array that is a view of a much larger one.
    array = np.frombuffer(member.data[header.tell() :], dtype).reshape(shape, order="F" if by_columns else "C")
    return np.require(array, requirements=["ALIGNED", "C"])
