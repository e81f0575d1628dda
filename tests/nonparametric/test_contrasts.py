"""Differences and ratios between curves, and the report's requested results."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import coarse_pp as cp
from tests.cases import case
from tests.nonparametric.test_curves import KINDS, RIGHT, trial


@pytest.mark.parametrize("kind", ["restricted_mean", "survival"])
def test_contrasts_follow_from_survfits_estimates_and_errors(kind):
    data, expected = case("answers")
    groups = [expected["kaplan_meier"]["groups"][name] for name in ("no", "yes")]
    own = pd.DataFrame(
        [each["curve"][2] if kind == "survival" else each["rmst"] for each in groups]
    )
    values, errors = own["survival" if kind == "survival" else "estimate"], own.std_error
    curves = cp.curves(f"{RIGHT} ~ hormone", data)
    for scale, gap, error, back in [
        ("difference", values[1] - values[0], np.hypot(*errors), np.asarray),
        ("ratio", np.log(values[1] / values[0]), np.hypot(*errors / values), np.exp),
    ]:
        found = curves.contrast("hormone", kind, own.time[0], scale=scale).loc["yes"]
        wanted = back([gap, *stats.norm.interval(0.95, gap, error)])
        assert_allclose(found[["estimate", "lower", "upper"]], wanted, rtol=1e-8)
        assert_allclose(found.p_value, 2 * stats.norm.sf(abs(gap) / error), rtol=1e-8)


def test_exact_values_give_welchs_test():
    data = trial(25)
    curves = cp.curves("share ~ arm", data)
    wanted = stats.ttest_ind(*(data.share[data.arm == arm] for arm in "ac"), equal_var=False)
    found = curves.contrast({"arm": ["c", "a"]}).loc["a"]
    assert_allclose(found[2:], [*wanted.confidence_interval(), wanted.pvalue])
    one_sided = curves.contrast({"arm": ["c", "a"]}, side="upper").loc["a"]
    assert_allclose(one_sided[2:4], [-np.inf, wanted.confidence_interval(0.9).high])


def test_groups_that_share_clusters_give_the_paired_test():
    data = pd.DataFrame({"y": trial(40).share, "pair": np.arange(40) // 2, "arm": [0, 1] * 20})
    data["y"] += data.pair
    found = cp.curves("y ~ arm", data, cluster="pair").contrast("arm").loc[1]
    wanted = stats.ttest_rel(data.y[1::2].to_numpy(), data.y[::2].to_numpy())
    assert_allclose(found[2:], [*wanted.confidence_interval(), wanted.pvalue])


def test_groups_are_compared_within_the_other_columns():
    data = trial().assign(arm=lambda it: pd.Categorical(it.arm, ["c", "b", "a"]))
    found = cp.curves(f"{RIGHT} ~ stratum + arm", data).contrast("arm", "survival", [4, 6])
    alone = cp.curves(f"{RIGHT} ~ arm", data[data.stratum == 1]).contrast("arm", "survival", [4, 6])
    assert_allclose(found.loc[1], alone)
    assert found.attrs["compared"] == ["arm", "c"] and found.index.names == ["stratum", "arm", "at"]


def test_limits_allow_for_any_place_inside_a_bin():
    data = {"y": ["0-10", "10-20"] * 2, "arm": [0, 0, 1, 1], "n": [10**8] * 4}
    curves = cp.curves("y ~ arm", data, weights="n")
    assert_allclose(curves.contrast("arm").loc[1], [0, 0, -10, 10, 1], atol=2e-3)
    assert_allclose(curves.contrast("arm", "survival", 5).loc[1], [0, 0, -0.5, 0.5, 1], atol=2e-3)


def test_a_group_with_no_events_is_not_taken_as_certain():
    data = {"time": [1, 2] + [5] * 38, "event": [1, 1] + [0] * 38, "arm": [0] * 20 + [1] * 20}
    curves = cp.curves(f"{RIGHT} ~ arm", data)
    own, found = curves.survival(4), curves.contrast("arm", "survival", 4).loc[1]
    assert_allclose(found, [0.1, np.nan, own.lower[1] - own.upper[0], 1 - own.lower[0], np.nan])
    with pytest.warns(cp.FitWarning, match="known up to 5"):
        assert curves.contrast("arm", "restricted_mean", 6).estimate.isna().all()


def test_curves_with_different_conditions_are_compared_with_a_warning():
    data = {"age": [70, 80, 90, 62, 75], "entry": [65, 68, 65, 60, 60], "arm": list("aaabb")}
    with pytest.warns(cp.FitWarning, match="conditional on a value above 65 for arm = a"):
        cp.curves("age ~ arm", data, truncation=("entry", None)).contrast("arm")


@pytest.mark.parametrize(("response", "window"), KINDS.values(), ids=KINDS)
def test_small_samples_give_ordered_limits_that_agree_with_the_p_value(response, window):
    for seed in range(8):
        data = trial(4 + 6 * seed, seed).assign(arm=lambda it: it.index % 2)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", cp.FitWarning)
            cluster = "people" if seed % 3 == 2 else None
            curves = cp.curves(f"{response} ~ arm", data, truncation=window, cluster=cluster)
            for kind in ("survival", "restricted_mean"):
                for null, scale in enumerate(["difference", "ratio"]):
                    it = curves.contrast("arm", kind, [0, 1, 4, 7.5, 50], scale=scale, prob=0.5)
                    assert (it.lower <= it.upper).all()
                    assert not (
                        abs(it.estimate.clip(it.lower, it.upper) - it.estimate) > 1e-9
                    ).any()
                    it = it.dropna()
                    assert ((it.p_value < 0.5) == ((it.lower > null) | (it.upper < null))).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["arn"], "not grouped by 'arn'"),
        ([{"arm": ["a", "z"]}], "values of arm are 'a', 'b' and 'c'"),
        ([{"arm": "a"}], "two or more groups"),
        (["arm", "survival"], "Give at="),
        (["arm", "mean", 5], "Give at="),
    ],
)
def test_bad_contrasts_are_refused(arguments, message):
    with pytest.raises(cp.DataError, match=message):
        cp.curves(f"{RIGHT} ~ arm", trial()).contrast(*arguments)


def test_the_report_shows_requested_tables(tmp_path):
    curves, path = cp.curves(f"{RIGHT} ~ hormone", case("answers")[0]), tmp_path / "page.html"
    limit = curves.mean(1000, side="upper")
    curves.report(path, [{"<UCL>": limit}, curves.contrast("hormone", "restricted_mean", 1000)])
    page = path.read_text("utf-8")
    section = re.search('id="requested".*?</section>', page, re.DOTALL)[0]
    assert "&lt;UCL&gt;" in section and f"{limit.upper['no']:.0f}</td>" in section
    assert "yes against no" in section and "same population" not in section
    with pytest.raises(cp.DataError, match="takes tables of results"):
        curves.report(path, "hormone")
    assert path.read_text("utf-8") == page
