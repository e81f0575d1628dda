import pytest

import coarse_pp as cp
from coarse_pp.errors import suggestion

KINDS = ["mean", "quantile", "cdf", "survival"]


@pytest.mark.parametrize(
    ("word", "choices"),
    [
        ("median", KINDS),
        ("pdf", KINDS),
        ("strata", ["sqrt", "scale"]),
        ("ns", ["bs", "cr", "abs"]),
        ("lognormal", ["normal", "gamma"]),
        ("", ["a", "b"]),
    ],
)
def test_another_word_is_not_taken_for_a_misspelling(word, choices):
    found = suggestion(word, choices)
    assert found.startswith("The choices are") and all(repr(each) in found for each in choices)


@pytest.mark.parametrize("word", KINDS[:2] + KINDS[3:])
def test_every_single_slip_is_corrected(word):
    for at in range(len(word) - 1):
        start, first, second, end = word[:at], word[at], word[at + 1], word[at + 2 :]
        for middle in (second, second + first, "x" + second, first + "x" + second):
            assert suggestion((start + middle + end).upper(), KINDS) == f"Did you mean {word!r}?"


def test_equally_near_choices_are_all_offered_and_a_long_list_starts_with_the_nearest():
    assert suggestion("dose3", ["dose1", "dose2", "age"]) == "Did you mean 'dose1' or 'dose2'?"
    many = [f"q{number}" for number in range(99)]
    assert suggestion("weight", [*many, "body_weight_kg"]).startswith("The choices are 'body_")


@pytest.mark.parametrize(
    ("term", "advice"),
    [("strata(x)", "sigma="), ("ns(x, 3)", r"cr\(.*bs\("), ("spline(x)", "'bs', 'cr' and 'cc'")],
)
def test_functions_of_other_tools_get_their_counterparts(term, advice):
    with pytest.raises(cp.DataError, match=advice):
        cp.fit(f"y ~ {term}", {"y": [1, 2], "x": [1, 2]}, family="weibull", method="mle")
