"""`save` and `load`, and the part of the file that every kind of fit has."""

import os
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, printable
from coarse_pp.inference.estimate import METHODS
from coarse_pp.inference.prior_records import Prior, PriorRecord
from coarse_pp.inference.profile import Profile
from coarse_pp.progress import shows_progress
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.fit import Fit
from coarse_pp.results.uncertainty import Uncertainty
from coarse_pp.storage import (
    categorical,
    competing,
    container,
    distributed,
    gaussian,
    heaped,
    joint,
    mixture,
    ordinal,
    regression,
)
from coarse_pp.storage.container import Arrays, Json, NotAFit, expect
from coarse_pp.storage.frames import read_frame, write_frame

# A module for each kind of fit, with its `TYPE`, `write(fit, arrays)` and
# `read(saved, arrays, shared)`, where `shared` holds the fields of `Fit`. A subclass goes first.
KINDS = {
    "heaped": heaped,
    "ordinal": ordinal,
    "regression": regression,
    "categorical": categorical,
    "competing": competing,
    "distributed": distributed,
    "joint": joint,
    "gaussian": gaussian,
    "mixture": mixture,
}
# Draws times group effects: 2 MB.
MOST_EFFECT_DRAWS = 250_000


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write a fit to one netCDF file."""
    kind = next(name for name, module in KINDS.items() if isinstance(fit, module.TYPE))
    arrays = Arrays()
    contents = {
        "kind": kind,
        "written_by": version("coarse_pp"),
        "shared": _write_shared(fit, arrays),
        "priors": _write_priors(fit._prior_record, arrays),
        "own": KINDS[kind].write(fit, arrays),
    }
    groups = {name: _with_legal_names(group) for name, group in _groups(fit).items()}
    container.write(path, groups, contents, arrays)


def _groups(fit: Fit) -> dict[str, xr.Dataset]:
    """Return the groups for ArviZ, less a mode's many draws of effects, which it can make again."""
    effects = fit._effect_count if isinstance(fit, FormulaFit) and fit._is_marginal else 0
    is_large = len(fit.uncertainty.pooled) * effects > MOST_EFFECT_DRAWS
    return Fit._groups(fit) if is_large else fit._groups()


@shows_progress
def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` wrote. Loading runs no code and opens no other file.

    Parameters
    ----------
    path : path-like
        The netCDF file.

    Returns
    -------
    Fit
        It gives the same results as the one that was saved, and has its priors and ``model``.

    Raises
    ------
    DataError
        If the file is damaged, is not a saved fit, or needs a newer version.
    """
    path = Path(os.path.expanduser(path))
    container.check_signature(path)
    try:
        contents, arrays = container.read(path)
        if contents["kind"] not in KINDS:
            raise NotAFit(f"{path.name} holds a newer kind of fit. Upgrade coarse_pp.")
        shared = _read_shared(contents["shared"], arrays)
        shared["_prior_record"] = _read_priors(contents, arrays)
        fit = KINDS[contents["kind"]].read(contents["own"], arrays, shared)
    except NotAFit:
        raise
    except container.DAMAGE as error:
        raise DataError(f"{path.name} is damaged or incomplete: {str(error)[:200]}") from None
    return fit


def _write_shared(fit: Fit, arrays: Arrays) -> Json:
    found = fit.uncertainty
    return {
        "method": fit.method,
        "loglik": fit.loglik,
        "problems": fit.problems,
        "priors": fit.priors,
        "fixed": fit.fixed,
        "seed": fit.seed,
        "table": write_frame(found.table, arrays),
        "values": arrays.put(found.values),
        "log_prior": None if found.log_prior is None else arrays.put(found.log_prior),
        "profiles": {name: arrays.put(np.vstack(each)) for name, each in found.profiles.items()},
        "root": arrays.put(found.root),
        "is_balanced": found.is_balanced,
        "bread": None if found.bread is None else arrays.put(found.bread),
        "df": found.df,
        "statistics": found.statistics and _write_statistics(found.statistics, arrays),
    }


def _write_priors(record: PriorRecord, arrays: Arrays) -> Json:
    return {
        "priors": {name: prior.to_json() for name, prior in record.priors.items()},
        "chosen": record.chosen,
        "means": {name: arrays.put(each) for name, each in record.means.items()},
    }


def _read_priors(contents: Json, arrays: Arrays) -> PriorRecord:
    if "priors" not in contents:  # Format 1 has only their text.
        texts, chosen = contents["shared"]["priors"], contents["own"]["chosen_priors"]
        priors = {name: Prior.from_text(text) for name, text in texts.items()}
        return PriorRecord(priors, [str(name) for name in chosen], {})
    saved = contents["priors"]
    return PriorRecord(
        {name: Prior.from_json(each) for name, each in saved["priors"].items()},
        [str(name) for name in saved["chosen"]],
        {name: arrays.take(each, None, kind="f") for name, each in saved["means"].items()},
    )


def _write_statistics(statistics: xr.Dataset, arrays: Arrays) -> Json:
    columns = {name: each.to_numpy().ravel() for name, each in statistics.items()}
    series = {name: pd.Series(each, dtype=each.dtype) for name, each in columns.items()}
    return {"table": write_frame(pd.DataFrame(series), arrays), "attributes": statistics.attrs}


def _read_statistics(saved: Json, arrays: Arrays, chains: int, length: int) -> xr.Dataset:
    table = read_frame(saved["table"], arrays, chains * length)
    return xr.Dataset(
        {
            name: (("chain", "draw"), column.to_numpy().reshape(chains, length))
            for name, column in table.items()
        },
        {"chain": np.arange(chains), "draw": np.arange(length)},
        saved["attributes"],
    )


def _read_shared(saved: Json, arrays: Arrays) -> dict[str, Any]:
    values = arrays.take(saved["values"], None, None, None, kind="f")
    expect(all(values.shape[:2]), "the number of draws")
    chains, length, size = values.shape
    sampled = saved["statistics"]
    statistics = sampled and _read_statistics(sampled, arrays, chains, length)
    log_prior = saved["log_prior"] and arrays.take(saved["log_prior"], chains, length, kind="f")
    table = read_frame(saved["table"], arrays, size)
    expect(saved["method"] in [*METHODS, "tournament"], "the method")
    profiles = {
        name: Profile.of(arrays.take(each, 4 + size, None, kind="f"))
        for name, each in saved.get("profiles", {}).items()
    }
    for name, profile in profiles.items():
        is_rising = np.all(np.diff(profile[:3]) > 0) and np.isfinite(profile[:3]).all(0).sum() > 1
        expect(name in table.index and is_rising, "a profile")
    known = Uncertainty(table, values, statistics, log_prior, profiles, np.zeros((size, 0)), False)
    if "root" in saved:
        root = arrays.take(saved["root"], size, None, kind="f")
        bread = saved["bread"] and arrays.take(saved["bread"], size, None, kind="f")
        expect(root.shape[1] <= size and saved["df"] >= 1, "the covariance")
        extras = {"is_balanced": bool(saved["is_balanced"]), "bread": bread, "df": saved["df"]}
        known = replace(known, root=root, **extras)
    elif statistics is None:
        known = replace(known, root=_recovered_root(known, int(saved["seed"])))
    return {
        "method": str(saved["method"]),
        "loglik": float(saved["loglik"]),
        "problems": [str(problem) for problem in saved["problems"]],
        "priors": {name: str(text) for name, text in saved["priors"].items()},
        "fixed": {name: float(value) for name, value in saved["fixed"].items()},
        "seed": int(saved["seed"]),
        "uncertainty": known,
    }


@np.errstate(all="ignore")
def _recovered_root(known: Uncertainty, seed: int) -> Floats:
    """Find the covariance of a mode in format 1, which holds only draws that were made from it.

    The seed gives their standard normal points again, and a regression on those gives the root.
    """
    linked, free = known.linked, known.table["free"].to_numpy()
    centre = linked.unlinked(known.estimates)
    gaps = np.where(
        free, np.nan_to_num(linked.unlinked(known.pooled) - centre, posinf=0, neginf=0), 0
    )
    white = np.random.default_rng(seed).standard_normal((len(gaps), np.count_nonzero(free)))
    slopes = np.linalg.lstsq(white, gaps)[0]
    # What is left over is the whole of a group's sd, whose draws were folded at 0.
    root = np.linalg.qr(np.vstack([slopes, (gaps - white @ slopes) / len(gaps) ** 0.5]), mode="r").T
    errors = known.table["std_error"].to_numpy() / np.exp(linked.stretch(centre)[0])
    return np.nan_to_num(
        root * (errors / np.linalg.norm(root, axis=1))[:, None], posinf=0, neginf=0
    )


def _with_legal_names(group: xr.Dataset) -> xr.Dataset:
    """Respell the names and labels that netCDF cannot hold. `load` does not depend on these."""
    labels = {
        name: [printable(str(label)) for label in coordinate.to_numpy()]
        for name, coordinate in group.coords.items()
        if coordinate.dtype.kind in "OUT"
    }
    names: dict[Any, str] = {}
    taken = set(map(str, group.variables)) | {"."}
    for name in map(str, [*group.variables, *group.dims]):
        legal = printable(name).replace("/", "\N{DIVISION SLASH}")
        if name not in names and (legal != name or name == "."):
            while legal in taken:
                legal += "_"
            names[name] = legal
            taken.add(legal)
    return group.assign_coords(labels).rename(names)
