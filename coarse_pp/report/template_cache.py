"""Keeps compiled templates beside Python's own bytecode, since compiling them delays a command."""

from contextlib import suppress
from hashlib import sha256
from importlib.util import cache_from_source
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket, FileSystemBytecodeCache


class _OptionalCache(FileSystemBytecodeCache):
    """A cache that does nothing where its folder cannot be written to."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


def template_cache(settings: Path) -> FileSystemBytecodeCache:
    """Return a cache that follows the file of Jinja's `settings`, which Jinja does not watch."""
    state = sha256(settings.read_bytes() + jinja2.__version__.encode()).hexdigest()[:16]
    return _OptionalCache(str(Path(cache_from_source(settings)).parent), f"template-{state}-%s")
