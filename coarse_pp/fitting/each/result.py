"""The result of `fit_each`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import cached_property, partial
from operator import methodcaller
from os import PathLike
from typing import Any

import pandas as pd

from coarse_pp.errors import listing, printable, warn
from coarse_pp.fitting.each.attempts import Attempt, Runner, raise_common_mistake
from coarse_pp.fitting.each.grouping import Split, fit_label, take
from coarse_pp.fitting.each.stacking import other_references, stack, with_references
from coarse_pp.formula.table import as_frame, column_names
from coarse_pp.inference.estimate import METHODS
from coarse_pp.progress import shows_progress
from coarse_pp.regression.answering import AnsweringFit

MOST_PRINTED, MOST_NAMED = 10, 20
# A group with fewer measured values than this is pointed out.
FEW_MEASURED = 5
_UNSEEN = Attempt(reason="The fitted table had no such group.")


@shows_progress
class Fits(Mapping[Any, AnsweringFit]):
    """The fit of each group that has one, keyed by its value of ``by``, or by a tuple of values.

    Each method takes the arguments of the same method of one fit, and stacks the groups' tables
    under their keys. A group with no answer has blank rows. The added column ``problem`` says
    "no estimate" for one of the `failures`, or why a fit's answer is blank or in doubt. Before it,
    all but predictions have the group's ``rows`` and ``exact`` values, from `counts`. A table that
    is passed as ``data`` is split among the groups if it has the columns of ``by``.

    Attributes
    ----------
    formula : str
        The formula of every fit.
    groups : Index
        Every group, with or without a fit.
    seed : int
        The seed that repeats every fit.
    """

    def __init__(
        self,
        formula: str,
        split: Split,
        attempts: dict[Any, Attempt],
        notes: list[str],
        runner: Runner,
        seed: int,
    ) -> None:
        self.formula, self.groups, self.seed = formula, split.index, seed
        self._split, self._attempts, self._notes, self._runner = split, attempts, notes, runner
        self._fits = {key: each.result for key, each in attempts.items() if not each.reason}
        self._references = other_references(self._fits)
        for key, references in self._references.items():
            self._fits[key].problems.extend(
                f"The reference level of {name} is {level!r} here, unlike that of other groups, "
                "so the coefficients are measured from it."
                for name, level in references.items()
            )

    def __getitem__(self, key: Any) -> AnsweringFit:
        if key in self._attempts and key not in self._fits:
            raise KeyError(f"{fit_label(key)} has no fit. {self._attempts[key].reason}")
        return self._fits[key]

    def __iter__(self) -> Iterator:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    @property
    def failures(self) -> pd.DataFrame:
        """The groups that have no fit, with their number of ``rows`` and the ``reason``."""
        rows = [(len(self._split.rows[key]), each.reason) for key, each in self._attempts.items()]
        table = pd.DataFrame(rows, self.groups, ["rows", "reason"])
        return table[table["reason"] != ""]

    @property
    def counts(self) -> pd.DataFrame:
        """Each group's fitted ``rows``, and how many are ``exact`` (detects or events) or censored.

        A row of weight w counts once in ``rows``, and w times in the other columns. A group with no
        fit has only its number of rows.
        """
        return self._counts.copy()

    @property
    def problems(self) -> list[str]:
        """What to know of the table as a whole, then each fit's problems after its group's name."""
        own = (f"{fit_label(key)}: {text}" for key, fit in self.items() for text in fit.problems)
        return [*self._notes, *own]

    def summary(self, prob: float = 0.95, *args: Any, **options: Any) -> pd.DataFrame:
        """Tabulate every group's parameters. See `Fit.summary`."""
        table = self._ask("summary", "parameter", (prob, *args), options, self._named_coefficients)
        table.attrs["prob"] = prob
        return table

    def predict(self, data: Any = None, *args: Any, **options: Any) -> pd.DataFrame:
        """Predict for each group's fitted rows, or for new ones. See `RegressionFit.predict`."""
        return self._ask("predict", "row", args, options | {"data": data})

    def average(self, *args: Any, **options: Any) -> pd.DataFrame:
        """Describe each group's population, such as by its mean. See `RegressionFit.average`."""
        return self._ask("average", "quantity", args, options)

    def contrast(self, column: Any, *args: Any, **options: Any) -> pd.DataFrame:
        """Compare the values of a column within each group. See `RegressionFit.contrast`."""

        def named(key: Any, table: pd.DataFrame) -> pd.DataFrame:
            if not isinstance(column, str) or column not in (own := self._references[key]):
                return table
            return table.rename(index=lambda level: f"{level} vs {own[column]}", level=column)

        return self._ask("contrast", "level", (column, *args), options, named)

    def ratios(self, *args: Any, **options: Any) -> pd.DataFrame:
        """Give each group's hazard, time, odds or mean ratios. See `RegressionFit.ratios`."""
        return self._ask("ratios", "parameter", args, options, self._named_coefficients)

    def derive(self, *args: Any, **options: Any) -> pd.DataFrame:
        """Estimate a function of each group's parameters. See `Fit.derive`."""
        return self._ask("derive", "quantity", args, options)

    def test(self) -> pd.DataFrame:
        """Test each term within each group, with no correction for the number of tests."""
        return self._ask("test", "term", (), {})

    def family_check(self) -> pd.DataFrame:
        """Test whether the family suits each group. See `RegressionFit.family_check`."""
        return self._ask(
            "family_check", "quantity", (), {}, lambda _, check: pd.DataFrame([asdict(check)], [""])
        )

    def report(
        self,
        path: str | PathLike[str],
        answers: pd.DataFrame | Mapping[str, pd.DataFrame] | None = None,
    ) -> None:
        """Write one self-contained HTML page about all the groups.

        Parameters
        ----------
        path : str or path
            The file to write.
        answers : DataFrame or dict, optional
            A table from one of the other methods, or several keyed by their titles, to show and
            plot before the parameters. By default, each group's ratios, or without predictors its
            median.
        """
        from coarse_pp.report.each import write_report

        write_report(self, path, answers)

    def __repr__(self) -> str:
        lines = [self.formula, self._heading]
        for title, name, texts in (
            ("No estimate", "failures", self._reasons),
            ("Problem", "problems", self.problems),
        ):
            lines += [f"{title}: {text}" for text in texts[:MOST_PRINTED]]
            if more := len(texts[MOST_PRINTED:]):
                lines.append(f"See .{name} for {more:,} more.")
        if few := self._thin_groups:
            lines.append(f"Fewer than {FEW_MEASURED} measured values: {listing(few, MOST_NAMED)}.")
        lines.append("For the estimates, see .summary(), and for each group's data .counts.")
        return "\n".join(map(printable, lines))

    @cached_property
    def _counts(self) -> pd.DataFrame:
        def of(key: Any) -> dict[str, float]:
            if (fit := self._fits.get(key)) is None:
                return {"rows": len(self._split.rows[key]), "exact": float("nan")}
            return {"rows": len(fit.dataset.weights)} | fit._counts()[fit.dataset.outcome]

        table = pd.DataFrame(list(map(of, self._attempts)), self.groups)
        return table.astype({name: int for name, own in table.items() if (own % 1 == 0).all()})

    @property
    def _thin_groups(self) -> list[str]:
        """Name the fitted groups with few values that are exact or lie between two limits."""
        counts = self._counts[self._counts["exact"].notna()].drop(columns="rows")
        one_sided = counts.filter(["below a limit", "above a limit"])
        measured = counts.drop(columns=[*one_sided, "unknown"], errors="ignore").sum(axis=1)
        # Limits on both sides locate a distribution too, as in current status data.
        is_few = measured + one_sided.min(axis=1).fillna(0) < FEW_MEASURED
        return [
            f"{fit_label(key)} ({own:,.10g} of {total:,.10g})"
            for key, own, total in zip(
                counts.index[is_few], measured[is_few], counts[is_few].sum(axis=1), strict=True
            )
        ]

    @cached_property
    def _heading(self) -> str:
        words = [f"{f.family.name} family, {METHODS[f.method]}, " for f in [*self.values()][:1]]
        count, names = len(self.groups), listing(self.groups.names)
        return f"{''.join(words)}{len(self):,} of {count:,} groups fitted, by {names}"

    @property
    def _reasons(self) -> list[str]:
        """Each reason for a failure, after the groups that share it."""
        groups: dict[str, list[str]] = {}
        for key, why in self.failures["reason"].items():
            groups.setdefault(why, []).append(fit_label(key))
        return [f"{listing(names, MOST_NAMED)}: {why}" for why, names in groups.items()]

    def _keys(self, table: pd.DataFrame) -> pd.Index:
        """Return the group of each row of a stacked table."""
        return table.index.droplevel(list(range(self.groups.nlevels, table.index.nlevels)))

    def _doubts(self, table: pd.DataFrame) -> list[str]:
        """List what a stacked table says against the answers of groups that have a fit."""
        pairs = dict.fromkeys(zip(self._keys(table), table.get("problem", ()), strict=False))
        return [f"{fit_label(key)}: {text}" for key, text in pairs if text and key in self._fits]

    def _warning(self) -> str:
        """Sum up the failures and the problems, if there are any."""
        failed = [key for key in self._attempts if key not in self._fits]
        troubled = [key for key, fit in self.items() if fit.problems]
        return " ".join(
            self._notes
            + self._sentence("There is no estimate for", failed, "The reasons are in .failures")
            + self._sentence("There are problems with", troubled, "They are in .problems")
        )

    def _sentence(self, start: str, keys: list, where: str) -> list[str]:
        names = listing(repr(fit_label(key)) for key in keys)
        return [f"{start} {len(keys):,} of {len(self.groups):,} groups ({names}). {where}."] * bool(
            keys
        )

    def _named_coefficients(self, key: Any, table: pd.DataFrame) -> pd.DataFrame:
        return with_references(table, self._references[key], self[key])

    def _ask(
        self,
        method: str,
        inner: str,
        args: tuple,
        options: dict[str, Any],
        named: Callable[[Any, pd.DataFrame], pd.DataFrame] = lambda _, table: table,
    ) -> pd.DataFrame:
        """Call a method of every fit, and stack the tables. `inner` names their rows."""
        data, split = self._shared_out(options.get("data"))
        rows = (split or self._split).rows

        def task(key: Any) -> Callable:
            own = options | ({"data": take(data, rows[key])} if split else {})
            given = (own.pop("data"), *args) if method == "predict" else args
            return partial(methodcaller(method, *given, **own), self[key])

        asked = [key for key in rows if key in self._fits]
        found = self._runner(map(task, asked), len(asked))
        raise_common_mistake(found)
        answers = {key: _UNSEEN for key in rows if key not in self._attempts}
        answers |= zip(asked, found, strict=True)
        problems = {key: each.reason or " ".join(each.problems) for key, each in answers.items()}
        self._warn_of([key for key in problems if problems[key]], split)

        tables: dict[Any, Any] = dict.fromkeys(rows)
        tables |= {key: named(key, each.result) for key, each in answers.items() if not each.reason}
        own_rows = None
        if method == "predict" and (split or data is None):
            own_rows = {key: (split or self._split).labels[rows[key]] for key in rows}
            if split and not isinstance(data, pd.DataFrame):  # Polars would number each from 0.
                tables = {key: _relabelled(tables[key], own_rows[key]) for key in rows}
        # A failure's long reason in every table would crowd the numbers out of its printout.
        problems = dict.fromkeys(rows, "no estimate") | problems
        table = stack(list(self.groups.names), tables, problems, inner, own_rows)
        table.attrs |= {name: options.get(name) for name in ("side", "intervals")}
        table.attrs |= {"is_by_row": method == "predict", "group_levels": self.groups.nlevels}
        if method != "predict":
            for name, own in self._counts[["rows", "exact"]].reindex(self._keys(table)).items():
                table.insert(table.shape[1] - 1, name, own.to_numpy())
        is_plain = table.index.names[self.groups.nlevels :] == ["quantity"]
        return table.droplevel(-1) if is_plain and _is_one_number(method, table) else table

    def _warn_of(self, troubled: list, split: Split | None) -> None:
        """Warn once of groups whose answers have problems, and of new rows in no group."""
        start, where = "The answer is blank or in doubt for", "See the column 'problem'"
        lost = split.notes if split else []
        if said := lost + self._sentence(start, troubled, where):
            warn(" ".join(said))

    def _shared_out(self, data: Any) -> tuple[Any, Split | None]:
        """Return a table of new rows, with its groups if it has their columns."""
        if data is None:
            return None, None
        source, by = as_frame(data), list(self.groups.names)
        if set(by).isdisjoint(column_names(source, by)):
            return source, None
        return source, Split.of(source, by)


def _is_one_number(method: str, table: pd.DataFrame) -> bool:
    """Tell whether each group has one row, with a name that the user did not give."""
    return method == "average" or set(table.index.get_level_values(-1)) <= {"derived", ""}


def _relabelled(table: pd.DataFrame | None, labels: pd.Index) -> pd.DataFrame | None:
    return None if table is None else table.rename(index=labels.__getitem__, level=0)
