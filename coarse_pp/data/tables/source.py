"""The bytes of a local file, decompressed."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from fsspec.compression import compr
from fsspec.utils import compressions

from coarse_pp.errors import DataError, listing

MOST_BYTES = 2**30  # after decompression
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
# For each extension, the program and pyreadstat's reader.
STATISTICAL = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
_TABLES = {".csv", ".tsv", ".tab", ".dat", *WORKBOOKS, *PARQUET, *STATISTICAL}


@dataclass(frozen=True)
class Source:
    """A file's content. Readers get bytes, so no library can take a name for a URL or a glob."""

    path: Path
    suffix: str  # of the file inside any compression
    data: bytes
    compression: str | None = None

    @property
    def name(self) -> str:
        """The name to use in messages."""
        return self.path.name

    @classmethod
    def open(cls, path: Path) -> "Source":
        """Read a file. A folder stands for the Parquet files in it."""
        if path.is_dir():
            return cls(path, ".parquet", b"")
        compression = compressions.get(path.suffix.lower()[1:])
        with path.open("rb") as file:
            if compression is None:
                return cls(path, path.suffix.lower(), file.read())
            try:
                if compression == "zip":
                    archive = ZipFile(file)
                    inner = _only_table(archive, path.name)
                    stream = archive.open(inner)
                else:
                    inner, stream = path.stem, compr[compression](file, mode="rb")
                data = stream.read(MOST_BYTES + 1)
            except DataError:
                raise
            except Exception as error:  # Each codec has errors of its own.
                raise DataError(f"{path.name} cannot be decompressed: {error}.") from None
        check_file_size(len(data), path.name)
        return cls(path, PurePosixPath(inner).suffix.lower(), data, compression)


def check_file_size(size: int, name: str) -> None:
    """Refuse a file that decompresses to more than the limit."""
    if size > MOST_BYTES:
        raise DataError(
            f"{name} holds more than {MOST_BYTES / 2**30:g} GiB once decompressed, which is the "
            "limit. Save the table uncompressed, or as Parquet."
        )


def _only_table(archive: ZipFile, name: str) -> str:
    files = [
        each.filename
        for each in archive.infolist()
        if not each.is_dir() and not PurePosixPath(each.filename).name.startswith(".")
    ]
    # A .txt file beside a plainer table is its README or codebook.
    tables = [each for each in files if PurePosixPath(each).suffix.lower() in _TABLES] or files
    if len(tables) != 1:
        held = listing(map(repr, tables), most=20) or "no file"
        raise DataError(f"{name} holds {held}. Unzip it, and name the table to read.")
    return tables[0]
