"""One pass over the partitions of a table."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import dask

from coarse_pp.errors import DataError
from coarse_pp.formula.table import column_names
from coarse_pp.regression.distributed import sizes  # noqa: F401  (it registers them)


@dataclass(frozen=True)
class Partitions:
    """Lazy values, each of which is None if its partition has no rows to use."""

    parts: list[Any]

    @classmethod
    def of(cls, data: Any, names: Collection[str]) -> "Partitions":
        """Take those of these columns that a Dask DataFrame has."""
        pairs = zip(data.columns, column_names(data, names), strict=True)
        return cls(list(data[[own for own, name in pairs if name in names]].to_delayed()))

    def then(self, step: Callable[[Any], Any]) -> "Partitions":
        """Add a step to the work on each partition."""
        # As a value of its own, the step reaches a worker once. Inside each task, its copies would
        # add up to more memory than a worker can spill.
        shared, task = dask.delayed(step, pure=False), dask.delayed(_attempt, pure=False)
        return Partitions([task(shared, part, number) for number, part in enumerate(self.parts)])

    def paired(self, values: Mapping[int, Any]) -> "Partitions":
        """Pair each partition with the value that has its number."""
        pair = dask.delayed(_pair, pure=False)
        return Partitions([pair(part, values.get(at)) for at, part in enumerate(self.parts)])

    def gather(self, step: Callable[[Any], Any]) -> list[Any]:
        """Return a step's results in the partitions' order, so that their sum never varies."""
        return list(self.numbered(step).values())

    def numbered(self, step: Callable[[Any], Any]) -> dict[int, Any]:
        """Return a step's results by the numbers of their partitions."""
        results = dask.compute(*self.then(step).parts)
        for result in results:
            if isinstance(result, DataError):
                raise result
        return {at: result for at, result in enumerate(results) if result is not None}

    def held(self) -> "Partitions":
        """Keep the values on a cluster, which can spill them to disk and rebuild those it loses.

        With no cluster they could fill the memory, so each pass reads the table again.
        """
        # A client may exist and yet not be the scheduler in force, which could not find its values.
        scheduler = dask.config.get("scheduler", None)
        is_cluster = scheduler in ("dask.distributed", "distributed") or hasattr(
            scheduler, "persist"
        )
        return Partitions(list(dask.persist(*self.parts))) if is_cluster else self


def _pair(part: Any, value: Any) -> Any:
    return part if part is None or isinstance(part, DataError) else (part, value)


def _attempt(step: Callable[[Any], Any], part: Any, number: int) -> Any:
    # A refusal travels as a value, because a worker would log it as a crash.
    if part is None or isinstance(part, DataError):
        return part
    try:
        return step(part)
    except DataError as error:
        return DataError(f"Partition {number}: {error}")
