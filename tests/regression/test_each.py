import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

import coarse_pp as cp

MLE = {"family": "lognormal", "method": "mle"}
ADDED = ["rows", "exact", "problem"]
pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")


@pytest.fixture(scope="module")
def wells():
    """Three sound wells, one with only nondetects, one with a bad cell, and a row with no well."""
    rng = np.random.default_rng(0)
    names = np.repeat(["a", "b", "c", "clean", "typo"], 12)
    y = np.exp(rng.normal(1, 0.7, 60)).round(2)
    typed = np.where((y < 1.5) | (names == "clean"), "<1.5", y.astype(str)).astype(object)
    typed[50] = "oops"
    columns = {"well": names, "y": y, "typed": typed, "x": rng.normal(size=60)}
    frame = pd.DataFrame(columns | {"arm": np.tile(["p", "q", "r"], 20)})
    frame.loc[60] = frame.loc[0].to_dict() | {"well": " "}
    return frame.sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def fits(wells):
    return cp.fit_each("typed ~ arm", wells, by="well", **MLE)


def estimates(fits, row):
    return fits.summary(intervals="wald")["estimate"].xs(row, level="parameter")


@pytest.mark.parametrize(
    "ask",
    [
        lambda it: it.summary(0.9),
        lambda it: it.predict(kind="cdf", at=[2, 3]),
        lambda it: it.predict({"arm": ["q"]}, "median"),
        lambda it: it.average("mean", side="upper"),
        lambda it: it.contrast("arm", scale="ratio"),
        lambda it: it.ratios(),
        lambda it: it.derive(lambda p: p["sigma"] ** 2),
        lambda it: it.test(),
    ],
)
def test_a_stacked_table_has_each_own_answer_and_blanks_for_failures(wells, fits, ask):
    table, alone = ask(fits), ask(cp.fit("typed ~ arm", wells[wells.well == "b"], **MLE))
    assert table.index.unique("well").tolist() == ["a", "b", "c", "clean", "typo"]
    own = table.loc[["b"]]
    assert own.index.nlevels == 1 or own.index.droplevel().tolist() == alone.index.tolist()
    assert (own.problem == "").all()
    found = own.drop(columns=ADDED, errors="ignore").set_axis(alone.index)
    assert_frame_equal(found, alone, check_dtype=False, check_names=False)
    blank = table.loc[["typo"]]
    assert len(blank) == len(own) and blank[alone.columns].isna().all(axis=None)
    assert (blank.problem == "no estimate").all()


def test_failures_are_listed_and_one_warning_sums_up(wells):
    with pytest.warns(cp.FitWarning) as caught:
        fits = cp.fit_each("typed ~ 1", wells, "well", **MLE)
    (warning,) = caught
    assert "row 60" in str(warning.message) and "2 of 5 groups" in str(warning.message)
    assert warning.filename == __file__
    assert list(fits) == ["a", "b", "c"] and "clean" not in fits
    assert fits.failures["rows"].to_dict() == {"clean": 12, "typo": 12}
    with pytest.raises(KeyError, match=r"row 50.*oops"):
        fits["typo"]
    assert "3 of 5 groups fitted" in repr(fits) and "No estimate: clean" in repr(fits)
    assert_frame_equal(pickle.loads(pickle.dumps(fits)).failures, fits.failures)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("typed ~ z", {}, "no column 'z'"),
        ("typed ~ 1", {"by": "wel"}, "Did you mean 'well'"),
        ("typed ~ 1", {"by": []}, "name of a column"),
        ("typed ~ 1", {"family": "lognorm"}, "lognormal"),
        ("typed ~ 1", {"family": None}, "Choose a family"),
        ("typed ~ 1", {"fixed": {"sigm": 1}}, "Did you mean 'sigma'"),
        ("typed ~ 1", {"weights": [1, 2]}, "each of the 61 rows"),
        ("typed ~ 1", {"methd": "mle"}, "Did you mean 'method'"),
    ],
)
def test_a_mistake_in_the_call_raises(wells, formula, options, words):
    with pytest.raises((cp.DataError, TypeError), match=words):
        cp.fit_each(formula, wells, **{"by": "well"} | MLE | options)


def test_a_mistake_in_a_question_raises(fits):
    with pytest.raises(cp.DataError, match="median"):
        fits.average("medain")


def test_a_group_with_no_answer_stops_nothing(fits):
    least = estimates(fits, "sigma").idxmin()
    cut = estimates(fits, "sigma").nsmallest(2).mean()
    with pytest.warns(cp.FitWarning, match="blank or in doubt") as caught:
        table = fits.derive(lambda p: np.sqrt(p["sigma"] - cut), intervals="wald")
    assert len(caught) == 1 and table.estimate.count() == 2
    assert "no number" in table.problem[least]


def test_with_no_estimate_at_all_every_group_is_still_listed(wells, tmp_path):
    fits = cp.fit_each("typed ~ 1", wells.assign(typed="<1"), "well", **MLE)
    assert not fits and len(fits.failures) == 5
    for table in (fits.summary(), fits.average(), fits.test()):
        assert len(table) == 5 and (table.problem != "").all()
    fits.report(tmp_path / "report.html")
    assert "5 of the 5 groups" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_new_rows_go_to_their_own_groups(fits, frame):
    new = frame({"well": ["c", "new", "a", "clean"], "arm": ["p", "p", "q", "p"]})
    table = fits.predict(new, intervals="wald")
    assert table.index.tolist() == [("a", 2), ("c", 0), ("clean", 3), ("new", 1)]
    assert table.estimate["a", 2] == fits["a"].predict({"arm": ["q"]}).estimate.item()
    assert "no such group" in table.problem["new", 1]


def test_rows_with_several_labels_keep_them(wells):
    frame = wells.set_index([wells.arm.rename("batch"), wells.index.rename("id")])
    fits = cp.fit_each("typed ~ 1", frame, "well", **MLE)
    table = fits.predict(intervals="wald")
    assert table.index.names == ["well", "batch", "id"]
    assert sorted(table.index.get_level_values("id")) == list(range(60))


def test_several_columns_a_dot_and_weights_as_an_array(wells):
    frame = wells[["well", "y", "x"]].assign(half=wells.index % 2)
    counts = np.arange(len(frame)) % 3 + 1
    fits = cp.fit_each("y ~ .", frame, ["well", "half"], weights=counts, **MLE)
    own = ((frame.well == "c") & (frame.half == 1)).to_numpy()
    alone = cp.fit("y ~ x", frame[own], weights=counts[own], **MLE)
    assert len(fits) == 10 and fits["c", 1].loglik == alone.loglik and not fits["c", 1].problems
    frame, counts = pl.from_pandas(frame[own].assign(z=1)), counts[own]
    polars = cp.fit_each("y ~ . - z", frame, ["well", "half"], weights=counts, **MLE)
    assert polars["c", 1].loglik == alone.loglik


@pytest.mark.parametrize("bad", [[], [("c", "1,5", "31/31/2021")]])
def test_the_whole_table_settles_dates_and_the_decimal_mark(bad):
    rows = [("a", y, f"0{day}/03/2021") for y, day in [("1,100", 1), ("2,300", 2), ("2,900", 4)]]
    rows += [("b", y, f"{day}/03/2021") for y, day in [("1,1", 21), ("2,3", 22), ("2,9", 24)]]
    frame = pd.DataFrame(rows + bad, columns=["g", "y", "day"])
    fits = cp.fit_each("y ~ day", frame, "g", family="normal", method="mle")
    slope = np.polyfit([0, 1, 3], [1.1, 2.3, 2.9], 1)[0]
    np.testing.assert_allclose(estimates(fits, "day")[["a", "b"]], slope, rtol=1e-6)
    assert len(fits.failures) == len(bad)


def test_bands_meet_in_a_group_that_has_no_neighbouring_ones(tmp_path):
    ages = ["10-19", "20-29", "30-39", "20-29", "10-19", "30-39", "30-39", "50+", "oops"]
    frame = pd.DataFrame({"g": list("aaaabbbbc"), "age": ages})
    with pytest.raises(cp.DataError, match="leave a gap"):
        cp.fit_each("age ~ 1", frame, "g", **MLE)
    fits = cp.fit_each("age ~ 1", frame, "g", gaps="floor", **MLE)
    assert fits["b"].dataset.observed.upper.tolist() == [20, 40, 40, np.inf]
    assert fits["a"].score(frame[:4]) == pytest.approx(fits["a"].loglik / 4)
    assert fits["b"].score(frame[5:6]) == fits["b"].score(frame[4:8], by_row=True)[5]
    fits["b"].save(tmp_path / "b.nc")
    assert cp.load(tmp_path / "b.nc").loglik == fits["b"].loglik


@pytest.mark.slow
def test_a_report_lists_failures_and_keeps_text_as_text_and_row_labels_out(wells, tmp_path):
    frame = wells.replace({"well": {"a": "<script>"}}).rename(index="person{}".format)
    fits = cp.fit_each("typed ~ 1", frame, "well", **MLE)
    answers = {"Limits": fits.average(side="upper"), "Rows": fits.predict(intervals="wald")[:3]}
    fits.report(path := tmp_path / "report.html", answers)
    page = path.read_text(encoding="utf-8")
    assert "no estimate for 2 of the 5 groups" in page and "oops" in page
    assert "95% upper confidence limit" in page and "<img" in page and "&lt;script&gt;" in page
    assert "<script" not in page and "person" not in page
    with pytest.raises(cp.DataError, match="a table from these fits"):
        fits.report(path, fits["b"].summary())


def test_a_group_need_not_hold_the_text_that_a_formula_compares_with(wells):
    frame = wells.assign(remark=np.where((wells.well == "a") & (wells.y < 2), "low", None))
    fits = cp.fit_each("flagged(y, remark == 'low') ~ 1", frame, "well", **MLE)
    assert len(fits) == 5 and not fits["a"].dataset.observed.is_exact.all()
    assert fits["b"].dataset.observed.is_exact.all()


def test_a_status_of_1_and_2_is_refused_for_every_group(wells):
    frame = wells.assign(status=1 + (wells.well == "a") * (wells.index % 2))
    with pytest.raises(cp.DataError, match="status == 2"):
        cp.fit_each("surv(y, status) ~ 1", frame, "well", **MLE)


def test_a_group_under_two_spellings_gets_no_estimate_from_some_of_its_rows(wells):
    frame = wells[wells.index < 24].copy()
    frame.loc[[0, 1, 2], "well"] = "A"
    fits = cp.fit_each("y ~ 1", frame, "well", **MLE)
    assert list(fits) == ["b"] and "'A' and 'a' differ only" in fits.failures.reason["a"]
    assert len(cp.fit_each("y ~ 1", frame.astype({"well": "category"}), "well", **MLE)) == 3


def test_a_stray_word_does_not_make_a_number_a_factor_elsewhere(wells):
    dose = (wells.index % 4).astype(str).where(wells.index != 3, "high")
    fits = cp.fit_each("y ~ dose", wells.assign(dose=dose), "well", **MLE)
    assert list(fits.failures.index) == ["a"]
    assert list(fits["b"].vcov) == ["Intercept", "dose", "sigma"]


@pytest.mark.parametrize("last", ["4.0", "oops"])
def test_ignored_flags_are_found_in_the_whole_table(wells, last):
    frame = wells.assign(y=wells.y.clip(1.5).astype(str), y_flag=np.where(wells.y < 1.5, "<", ""))
    frame.loc[59, ["y", "y_flag"]] = last, ""
    with pytest.raises(cp.DataError, match=r"flagged\(y, y_flag\)"):
        cp.fit_each("y ~ 1", frame, "well", **MLE)


def test_a_doubt_about_a_column_holds_for_every_group():
    frame = pd.DataFrame({"g": list("aabb"), "y": ["1", "2", "3", "4"]}, dtype=object)
    frame.attrs["doubts"] = {"y": "It can be read in two ways."}
    with pytest.raises(cp.DataError, match="two ways"):
        cp.fit_each("y ~ 1", frame, "g", **MLE)


def test_a_group_without_the_reference_level_has_rows_of_other_names(wells):
    frame = wells[(wells.well != "a") | (wells.arm != "p")]
    fits = cp.fit_each("y ~ arm", frame, "well", **MLE)
    assert fits.ratios(intervals="wald").loc["a"].index.tolist() == ["arm[T.r vs q]"]
    assert fits.contrast("arm", intervals="wald").loc["a"].index.tolist() == ["r vs q"]
    assert "reference level of arm is 'q'" in fits["a"].problems[0] and not fits["b"].problems


def test_every_group_has_the_same_labels():
    frame = pd.DataFrame({"g": [1] * 6 + [2] * 4, "v": list("abcabc") + list("bcbc")})
    fits = cp.fit_each("labels(v) ~ 1", frame, "g", method="map")
    assert fits[1].labels == fits[2].labels == ["a", "b", "c"]
    np.testing.assert_allclose(fits.average().estimate.groupby("g").sum(), 1)


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"stratum": np.arange(120) // 40, "psu": np.arange(120) // 5 % 8})
    frame["g"] = np.where((frame.psu > 2) & (rng.random(120) < 0.6), "in", "out")
    return frame.assign(y=np.exp(rng.normal(size=120)), w=rng.uniform(1, 5, 120))


@pytest.mark.parametrize("weights", ["w", "array", None])
@pytest.mark.parametrize("cluster", ["psu", None])
def test_a_group_is_a_domain_of_the_survey(sample, weights, cluster):
    design = {"strata": "stratum", "cluster": cluster}
    survey = cp.Survey(weights=sample.w.to_numpy() if weights == "array" else weights, **design)
    spoilt = sample.assign(y=sample.y.astype(object).where(sample.index != 0, "oops"))
    fits = cp.fit_each("y ~ 1", spoilt, "g", survey=survey, **MLE)
    shares = (sample.g == "in") * (sample.w if weights else 1)
    whole = cp.fit("y ~ 1", sample, survey=cp.Survey(weights=shares, **design), **MLE)
    assert_frame_equal(fits["in"].summary(), whole.summary())
    assert_frame_equal(fits["in"].average("median"), whole.average("median"))
    assert fits["in"].predict().index.equals(sample.index[sample.g == "in"])
    assert fits.failures.reason["out"].startswith("In row 0,")


def test_a_group_of_whole_strata_is_a_survey_of_its_own(sample):
    survey = cp.Survey(weights="w", strata="stratum", cluster="psu")
    fits = cp.fit_each("y ~ 1", sample, "stratum", survey=survey, **MLE)
    alone = cp.fit("y ~ 1", sample[sample.stratum == 1], survey=survey, **MLE)
    assert_frame_equal(fits[1].summary(), alone.summary())


def test_an_interrupt_is_no_failure_of_one_group(fits):
    def interrupted(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fits.derive(interrupted)


@pytest.mark.slow
def test_processes_give_the_same_posteriors(wells):
    options = {"family": "lognormal", "seed": 1, "draws": 200, "chains": 2}
    one, two = (cp.fit_each("typed ~ 1", wells, "well", n_jobs=n, **options) for n in (1, 2))
    assert_frame_equal(one.average(side="upper"), two.average(side="upper"))
    assert one.problems == two.problems


def test_a_stacked_table_still_says_what_it_holds(fits):
    own = fits["a"].ratios(intervals="wald").attrs
    assert own["scale"] and own.items() <= fits.ratios(intervals="wald").attrs.items()


@pytest.mark.parametrize(("usual", "odd", "blank"), [("U", "T", ""), (-1, 1, None)])
def test_a_flag_is_true_only_if_the_whole_column_holds_truths(usual, odd, blank):
    flags = [flag if at < 2 else blank for flag in (usual, odd) for at in range(6)]
    data = pd.DataFrame({"well": np.repeat(["a", "b"], 6), "v": [1, 1, 3, 2, 5, 4] * 2, "q": flags})
    fits = cp.fit_each(f"flagged(v, q, below=[{usual!r}]) ~ 1", data, by="well", **MLE)
    assert list(fits) == ["a"]
    assert "In rows 6 and 7, q holds the unknown flag" in fits.failures["reason"]["b"]
    assert "b" not in cp.fit_each("flagged(v, q) ~ 1", data.replace({-1: "U"}), by="well", **MLE)
    listed = f"flagged(v, q, below=[{usual!r}], measured=[{odd!r}]) ~ 1"
    assert cp.fit_each(listed, data, by="well", **MLE)["b"].dataset.observed.is_exact.all()
    truths = data.assign(q=["T", "T", "F", "", "F", "F"] * 2)
    assert len(cp.fit_each("flagged(v, q) ~ 1", truths, by="well", **MLE)) == 2


def test_a_status_of_1_and_2_is_refused_beside_a_code_for_missing():
    data = {"site": list("aaaabbbb"), "t": range(1, 9), "status": [1, 1, 1, 1, 1, 2, 2, 9]}
    with pytest.raises(cp.DataError, match="status"):
        cp.fit_each("surv(t, status) ~ 1", data, by="site", missing="9", **MLE)


@pytest.mark.parametrize("names", [["mrn"], ["ward", "mrn"]])
def test_a_report_prints_no_label_of_new_rows(fits, names, tmp_path):
    new = pd.DataFrame({"arm": ["p", "q"], "ward": "WARD-9", "mrn": ["MRN-1", "MRN-2"]})
    new = new.set_index(names)
    tables = {"One": fits.predict(new, intervals="wald")}
    tables["Two"] = fits.predict(new, "cdf", at=[2], intervals="wald")
    fits.report(path := tmp_path / "page.html", tables)
    assert "MRN-" not in (page := path.read_text("utf-8")) and "WARD-" not in page
    assert page.count("<th>position</th>") == 2


def test_a_report_states_the_level_of_its_intervals_and_what_is_compared(fits, tmp_path):
    tables = {"Narrow": fits.summary(0.8, "wald").xs("sigma", level=1)}
    tables["Arms"] = fits.contrast("arm", prob=0.9, side="Upper", intervals="wald")
    fits.report(path := tmp_path / "page.html", tables)
    page = path.read_text("utf-8")
    assert "80% confidence interval" in page and "90% upper confidence limit" in page
    assert "compares with <code>arm</code> = p" in page


def test_f_for_failed_is_not_false_in_a_group_where_all_failed():
    data = {"lot": list("aaaabbbb"), "t": range(1, 9), "state": list("FFFFFSFS")}
    life = {"by": "lot", "family": "weibull", "method": "mle", "fixed": {"shape": 2}}
    with pytest.raises(cp.DataError, match="state == 'F'"):
        cp.fit_each("surv(t, state) ~ 1", data, **life)
    assert len(cp.fit_each("surv(t, state == 'F') ~ 1", data, **life)) == 2
    typo = data | {"state": list("1101110x")}
    assert list(cp.fit_each("surv(t, state) ~ 1", typo, **life)) == ["a"]


def test_the_report_of_concentrations_compares_means_and_not_hazards(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"y": rng.weibull(2, 40), "x": rng.normal(size=40), "well": ["a", "b"] * 20}
    )
    cp.fit_each("y ~ x", table, by="well", family="weibull", method="mle").report(
        tmp_path / "a.html"
    )
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "Mean ratios" in page
    assert "Hazard ratios" not in page


def test_answers_come_with_their_counts_and_thin_groups_are_named(tmp_path):
    results = ["<1"] * 12 + ["1.5", "9"] + ["<1", *"234567"] + ["<1"] * 3
    data = pd.DataFrame({"y": results, "well": np.repeat(["thin", "full", "none"], [14, 7, 3])})
    fits = cp.fit_each("y ~ 1", data, "well", **MLE)
    assert fits.counts.loc["thin", ["rows", "exact", "below a limit"]].tolist() == [14, 2, 12]
    limits = fits.average("mean", side="upper")
    assert_frame_equal(limits[["rows", "exact"]], fits.counts[["rows", "exact"]])
    assert limits.loc["none", "rows"] == 3
    assert "Fewer than 5 measured values: thin (2 of 14)." in repr(fits)
    fits.report(tmp_path / "wells.html", limits)
    page = " ".join((tmp_path / "wells.html").read_text().split())
    assert "1 group rests on fewer than 5 measured values:</b> thin (2 of 14)." in page
    assert "<td>14</td> <td>2</td></tr>" in page


def test_values_in_bands_count_as_measured():
    data = {"y": ["1-2", "2-4", "4-8"] * 4, "well": ["a", "b"] * 6}
    assert "measured" not in repr(cp.fit_each("y ~ 1", pd.DataFrame(data), "well", **MLE))


def test_family_checks_are_stacked(fits):
    table, own = fits.family_check(), fits["b"].family_check()
    assert table.index.equals(fits.groups) and table.problem["clean"] == "no estimate"
    assert table.loc["b", ["p_value", "sentence"]].tolist() == [own.p_value, own.sentence]
