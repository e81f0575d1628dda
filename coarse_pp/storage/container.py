"""The file: ArviZ's groups, and beside them the JSON text and arrays that restore a fit.

Only the second part is read back, and only as plain numbers that lie in the file itself.
"""

import json
import os
from collections.abc import Mapping
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from coarse_pp.data.files import atomic_write
from coarse_pp.errors import DataError

FORMAT = 2
GROUP = "coarse_pp"
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_NARROWED, _LEAST_NARROWED = ("float64", "int64"), 1000
# What h5py and our own readers raise on content that is not what `write` writes.
DAMAGE = (
    OSError,
    RuntimeError,
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
)

type Json = Any


class Arrays:
    """The arrays of a file, to which its JSON text refers by position."""

    def __init__(self, flat: list[NDArray] | None = None) -> None:
        self.flat = flat or []
        self._unused = dict(enumerate(self.flat))

    def put(self, values: ArrayLike) -> Json:
        """Keep an array of numbers or truth values, and return the reference to it."""
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"A saved array holds numbers, not {array.dtype}.")
        order: Any = "F" if np.isfortran(array) else "C"
        is_bool = array.dtype == bool
        stored = np.dtype("u1") if is_bool else array.dtype.newbyteorder("<")
        reference = {"at": None, "shape": array.shape, "order": order, "bool": is_bool}
        if narrow := _narrower_type(array):
            reference["type"], stored = array.dtype.name, narrow
        # netCDF takes a length of 0 to mean unlimited, so an empty array is its reference alone.
        if array.size:
            reference["at"] = len(self.flat)
            self.flat.append(array.ravel(order).astype(stored, copy=False))
        return reference

    def take(self, reference: Json, *shape: int | None, kind: str = "biuf") -> NDArray:
        """Return an array, which must have this shape (None is any length) and kind of dtype.

        Each can be taken once, so that a file cannot multiply its size by repeating a reference.
        """
        flat = np.empty(0) if reference["at"] is None else self._unused.pop(reference["at"])
        array = flat.reshape(reference["shape"], order=reference["order"])
        array = array.astype(bool) if reference["bool"] else array
        if "type" in reference:
            expect(reference["type"] in _NARROWED, "an array's type")
            array = array.astype(reference["type"])
        sizes = zip(shape, array.shape, strict=True)
        expect(all(wanted in (None, size) for wanted, size in sizes), "an array's shape")
        expect(array.dtype.kind in kind, "an array's type")
        return array


def _narrower_type(array: NDArray) -> np.dtype | None:
    """Return a small type that holds a long array exactly, if it has only whole numbers."""
    if array.size < _LEAST_NARROWED or array.dtype.name not in _NARROWED:
        return None
    with np.errstate(invalid="ignore"):
        for narrow in map(np.dtype, ("i1", "<i2", "<i4")):
            # Bits are compared, so that -0.0 and NaN stay as they are.
            if all(
                np.array_equal(each.astype(narrow).astype(each.dtype).view("u8"), each.view("u8"))
                for each in (array.flat[:_LEAST_NARROWED], array)
            ):
                return narrow
    return None


def expect(is_right: object, what: str) -> None:
    """Stop reading if a part of the file is not as it must be."""
    if not is_right:
        raise ValueError(f"{what} is wrong")


def write(
    path: str | os.PathLike[str], groups: Mapping[str, xr.Dataset], contents: Json, arrays: Arrays
) -> None:
    """Write the file, or leave `path` as it was."""
    text = json.dumps({"arrays": len(arrays.flat), "contents": contents}, default=np.generic.item)
    manifest = np.frombuffer(text.encode("ascii"), np.uint8)
    variables = {
        "format_version": np.array([FORMAT], np.int32),
        "checksum": _checksum([manifest, *arrays.flat]),
        "manifest": manifest,
    } | {f"array_{at}": array for at, array in enumerate(arrays.flat)}
    own = xr.Dataset({name: (f"{name}_length", array) for name, array in variables.items()})
    tree = xr.DataTree.from_dict({**groups, GROUP: own})
    with atomic_write(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf")


def read(path: Path) -> tuple[Json, Arrays]:
    """Return what `write` was given. Damage raises one of `DAMAGE`."""
    # Given a path, HDF5 shares the file with any reader that has it open, and their locks clash.
    with path.open("rb") as stream, h5py.File(stream, "r") as file:
        if not file.id.links.exists(GROUP.encode()):
            raise NotAFit(f"{path.name} is a netCDF or HDF5 file, but not one from fit.save.")
        reader = _Reader(_member(file, GROUP), path.stat().st_size)
        [version] = reader.array("format_version").tolist()
        if version > FORMAT:
            raise NotAFit(
                f"{path.name} has format {version}, but this version of coarse_pp reads only "
                f"formats up to {FORMAT}. Upgrade coarse_pp."
            )
        expect(version >= 1, "the format version")
        manifest = reader.array("manifest")
        saved = json.loads(manifest.tobytes())
        flat = [reader.array(f"array_{at}") for at in range(saved["arrays"])]
        is_intact = np.array_equal(reader.array("checksum"), _checksum([manifest, *flat]))
        expect(is_intact, "the checksum")
    return saved["contents"], Arrays(flat)


def check_signature(path: Path) -> None:
    """Refuse what is not an HDF5 file, and raise `OSError` for a path that cannot be opened."""
    if path.exists() and not path.is_file():
        raise NotAFit(f"{path} is not an ordinary file.")
    with path.open("rb") as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            raise NotAFit(f"{path.name} is not a saved fit: it is not a netCDF-4 file.")


class NotAFit(DataError):
    """The file may be intact, but it is not one that this version reads."""


class _Reader:
    """Reads a group's variables, up to as many bytes as the file has."""

    def __init__(self, group: h5py.Group, size: int) -> None:
        self.group, self.bytes_left = group, size

    def array(self, name: str) -> NDArray:
        variable = _member(self.group, name)
        layout = variable.id.get_create_plist()
        # Any other layout can be compressed, or can name other files.
        is_plain = layout.get_layout() == h5py.h5d.CONTIGUOUS and not layout.get_external_count()
        expect(is_plain and variable.ndim == 1 and variable.dtype.kind in "iuf", "the storage")
        self.bytes_left -= prod(variable.shape) * variable.dtype.itemsize
        expect(self.bytes_left >= 0 and variable.id.get_storage_size(), "an array's size")
        return variable[()]


def _member(group: h5py.Group, name: str) -> Any:
    expect(isinstance(group.get(name, getlink=True), h5py.HardLink), f"the link to {name}")
    return group[name]


def _checksum(arrays: list[NDArray]) -> NDArray[np.uint8]:
    digest = sha256()
    for array in arrays:
        digest.update(f"{array.dtype.str}{array.size};".encode())
        digest.update(np.ascontiguousarray(array).data)
    return np.frombuffer(digest.digest(), np.uint8)
