"""Cells spelled at random are read as what was meant or refused, and never crash the parser."""

import random
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy import inf

from coarse_pp import DataError, Intervals
from coarse_pp.data.parsing import exact_numbers

pytestmark = pytest.mark.filterwarnings("error")
SEEDS = range(150)
RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
WIDE = {code: code + 0xFEE0 for code in range(ord("!"), ord("~") + 1)}
FORMS = {
    "exact": ["{0}", "={0}", "{0} J", "{0} detected"],
    "below": ["<{1}", "≤ {1}", "under {1}", "{1} or less", "(<{1})", "ND (<{1})", "<{1} U"],
    "above": [">{0}", "{0}+", "at least {0}", "{0} and over", "no less than {0}", "TNTC (>{0})"],
    "range": ["{0}-{1}", "{0} to {1}", "between {0} and {1}", "({0}; {1}]", "{0} to under {1}"],
}
DRESS = ["{}", "{}", "${}", "{} €", "{}%", "{} mg/L", "{} years", "{} CFU/100 mL", "USD {}"]
PIECES = [
    *"0123456789.,-+<>=~()[]$%/:^×³⁻' ekmsuj\n\x00İ٣",
    *["10", "000", "999", "e999", " to ", "inf", "nd", " x 10^", "million", " or more", "under "],
]


def number(rng, value, mark):
    """Write a decimal in one of the notations that people use."""
    notation, power = rng.choice("pppgggex"), value.adjusted()
    if notation in "ex":
        forms = ["{}e{}", "{}E{:+03}"] if notation == "e" else ["{} x 10^{}", "{}×10{raised}"]
        digits = f"{value.scaleb(-power).normalize():f}".replace(".", mark)
        return rng.choice(forms).format(digits, power, raised=str(power).translate(RAISED))
    spacer = rng.choice([" ", "\u202f", "'", ".,".replace(mark, "")]) if notation == "g" else ""
    return f"{value:,f}".translate({ord(","): spacer, ord("."): mark})


def retyped(rng, text):
    """Change how text looks, and not what it says."""
    changes = [
        str.upper,
        lambda text: f" {text}\u00a0",
        lambda text: text.replace(" ", "  "),
        lambda text: text.replace("-", rng.choice("\u2013\u2212")),
        lambda text: text.translate(WIDE),
    ]
    for change in rng.sample(changes, rng.randrange(3)):
        text = change(text)
    return text


def spelled_column(rng):
    mark, dress, cells, truth = rng.choice(".,"), rng.choice(DRESS), [], []
    for _ in range(rng.randint(1, 5)):
        power, kind = rng.randint(-4, 4), rng.choice(list(FORMS))
        ends = [Decimal(n).scaleb(power) for n in sorted(rng.sample(range(-200, 2000), 2))]
        # With a power of ten on its upper end alone, a range would share it.
        texts = [number(rng, end, mark) for end in ends]
        if "10^" in texts[1] or "×" in texts[1]:
            texts[0] = f"{ends[0]:f}".replace(".", mark) + " x 10^0"
        cells.append(retyped(rng, rng.choice(FORMS[kind]).format(*map(dress.format, texts))))
        low, high = map(float, ends)
        known = {"exact": [low, low], "below": [-inf, high], "above": [low, inf]}
        truth.append(known.get(kind, [low, high]))
    return cells, truth, mark


def test_spelled_values_come_back():
    refused = 0
    for seed in SEEDS:
        cells, truth, mark = spelled_column(random.Random(seed))
        try:
            found = Intervals.parse(cells, decimal=mark, gaps="keep")
        except DataError:
            refused += 1
        else:
            assert np.asarray(found).tolist() == truth, cells
    assert refused <= 0.02 * len(SEEDS)


def banded_column(rng):
    """Write some bands of a salary scale, with the thousands in full, shared or as a suffix."""
    edges = sorted(rng.sample([5, 10, 15, 20, 25, 30, 40, 50, 60, 75, 100, 150, 250, 500], 6))
    forms = ["{0},000-{1},000", "{0}-{1},000", "{0}-{1} 000", "{0}-{1}k", "${0}k to ${1},000"]
    styles = rng.sample(forms, rng.randint(1, 2))
    bands = [(f"<{edges[0]},000", -inf, edges[0]), (f"{edges[-1]},000+", edges[-1], inf)]
    bands += [(f"0-{edges[0]},000", 0, edges[0])]
    bands += [(rng.choice(styles).format(*ends), *ends) for ends in pairwise(edges)]
    chosen = rng.sample(bands, rng.randint(1, len(bands)))
    return [retyped(rng, text) for text, *_ in chosen], [[1e3 * a, 1e3 * b] for _, a, b in chosen]


def test_bands_are_read_as_meant_or_refused_whichever_are_present():
    refused = 0
    for seed in SEEDS:
        cells, truth = banded_column(random.Random(seed))
        try:
            found = Intervals.parse(cells, decimal=".")
        except DataError:
            refused += 1
        else:
            assert np.asarray(found).tolist() == truth, cells
    assert refused <= 0.1 * len(SEEDS)


def test_a_word_that_changes_a_value_is_never_dropped():
    changes = ["{} or so", "about {}", "~{}", "{} max", "not {}", "{} and a half", "minus {}"]
    changes += ["{} hundred thousand", "{} and older than"]
    changes += ["{} ± 2", "{}?", "({})", "{} dozen", "{} x 10", "{}^2", "ND-{}", "{} 1/2", "{}ish"]
    for seed in SEEDS:
        rng = random.Random(seed)
        value = rng.choice(DRESS[:5]).format(rng.randint(11, 999))
        with pytest.raises(DataError):
            Intervals.parse([retyped(rng, rng.choice(changes).format(value))])


def mangled_column(rng):
    cells = rng.choice([spelled_column, banded_column])(rng)[0][: rng.randint(1, 4)]
    cells += rng.sample(["20s", "-18", "65-", "5 U", "ND", "7", "18-64", "", "1-2", "-inf"], 2)
    for _ in range(rng.randint(0, 3)):
        at = rng.randrange(len(cells))
        cut = rng.randint(0, len(cells[at]))
        cells[at] = cells[at][:cut] + rng.choice(PIECES) + cells[at][cut + rng.randrange(4) :]
    return rng.sample(cells, rng.randint(1, len(cells)))


def outcome(cells, **options):
    try:
        return np.asarray(Intervals.parse(cells, **options)).tolist()
    except DataError:
        return None


def test_mangled_cells_never_crash_and_their_order_does_not_matter():
    for seed in SEEDS:
        rng = random.Random(seed)
        cells = mangled_column(rng)
        options = {"gaps": rng.choice([None, "floor", "round"]), "counts": rng.random() < 0.2}
        forwards = outcome(cells, nondetect=1, **options)
        backwards = outcome(cells[::-1], nondetect=1, **options)
        assert forwards == (backwards and backwards[::-1]), cells
        with suppress(DataError):
            assert len(exact_numbers(pd.Series(cells, name="x"))) == len(cells)
