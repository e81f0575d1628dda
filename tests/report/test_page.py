import re
from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import coarse_pp as cp
from coarse_pp.families.standard import FAMILIES
from coarse_pp.report.formatting import format_number
from coarse_pp.report.page import notebook_html, render_report
from coarse_pp.report.shared import MOST_PLOTTED
from tests.cases import case

VISITS = case("bcdeter_weibull")[0]
pytestmark = pytest.mark.filterwarnings("error", "ignore::coarse_pp.errors.FitWarning")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text, self.pictures = [], [], "", {}
        self.feed(html)
        self.text = re.sub(r"\s+", " ", self.text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        if tag == "img":
            self.pictures[dict(attrs)["alt"]] = dict(attrs)["src"]

    def picture_text(self, alt):
        svg = ElementTree.fromstring(b64decode(self.pictures[alt].partition(",")[2]))
        return [each.text for each in svg.findall(".//{*}text")]

    def count(self, alt):
        return sum(each.startswith(alt) for each in self.pictures)

    def handle_data(self, data):
        self.text += data


def mle(data=VISITS, terms="treat", family="weibull", **options):
    options = {"method": "mle", "seed": 0, "draws": 250} | options
    return cp.fit(f"interval(lower, upper) ~ {terms}", data, family=family, **options)


def simulated(noise, rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    lower = np.floor(4 * (x + getattr(rng, noise)(size=rows)))
    return pd.DataFrame({"lower": lower, "upper": lower + 1, "x": x})


def test_the_report_is_self_contained_and_states_the_result(tmp_path):
    settings = dict(matplotlib.rcParams.copy())
    fit = mle(seed=4321)
    fit.report(tmp_path / "report.html")
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert all(link.startswith(("data:", "#")) for link in page.links)
    # R's survreg gives -0.5664 with a standard error of 0.1678, and exp(-0.5664) is 0.568.
    low, high = fit.summary().loc["treat[T.radchem]", ["lower", "upper"]]
    ends = f"−{-low:.2f} to −{-high:.2f} profile 0.568 ({np.exp(low):.3f} to {np.exp(high):.3f})"
    assert f"treat[T.radchem] −0.57 0.17 {ends}" in page.text
    assert "right-censored above a limit 37 38.9%" in page.text
    for phrase in ["passed its checks", "Coarsening at random", "Seed 4321", "−149.76"]:
        assert phrase in page.text
    assert dict(matplotlib.rcParams.copy()) == settings


def test_users_text_stays_text():
    level = r"z<script>$\nothing{$ {{ 1 + 1 }} 房"
    fit = mle(VISITS.replace("radchem", level))
    for page in [Page(notebook_html(fit)), Page(render_report(fit))]:
        assert "script" not in page.tags
        assert f"treat[T.{level}]" in page.text


@pytest.mark.parametrize("level", ["=$x^2$ <b>&房", "=a\x01b"])
def test_users_text_stays_text_in_pictures(level):
    page = Page(render_report(mle(VISITS.replace("radchem", level))))
    assert level.replace("\x01", " ") in page.picture_text("The effect of treat")


@pytest.mark.slow
def test_the_same_fit_gives_the_same_page():
    fit = mle(terms="1")
    assert render_report(fit) == render_report(fit)


def test_a_wrong_family_gets_a_warning():
    page = Page(render_report(mle(simulated("exponential"), "x", "normal")))
    assert "suit the data? Warning" in page.text
    assert "passed its checks" not in page.text


@pytest.mark.slow
def test_only_a_prior_that_shapes_the_estimate_gets_a_warning():
    import pymc as pm

    data = simulated("normal")
    weak = Page(render_report(mle(data, "x", "normal", method="map")))
    assert "outweigh the priors? Passed" in weak.text
    sharp = mle(data, "x", "normal", method="map", priors={"x": pm.Normal.dist(0, 0.3)})
    assert "Warning The priors shape the estimate of x" in Page(render_report(sharp)).text


def test_a_family_that_the_data_cannot_test_does_not_pass():
    data = pd.DataFrame({"lower": [None, 0], "upper": [0, None], "n": [30, 20]})
    fit = mle(data, "1", "normal", weights="n", fixed={"sigma": 1})
    assert "suit the data? Note" in Page(render_report(fit)).text


@pytest.mark.parametrize(
    ("method", "verdict"),
    [
        ("mle", "Note The fit leans on"),
        pytest.param("nuts", "Warning The fit leans on", marks=pytest.mark.slow),
    ],
)
def test_an_influential_row_is_named_by_its_position(method, verdict):
    data = simulated("normal", rows=40).set_axis([f"r{at}" for at in range(40)])
    data.loc["r7"] = [-60, -59, 9]
    page = Page(render_report(mle(data, "x", "normal", method=method, progressbar=False)))
    assert re.search(rf"{verdict} rows? [\d, and]*\b7\b", page.text)


def test_a_check_that_does_not_apply_says_why():
    text = Page(render_report(mle(draws=20))).text
    for reason in ["This fit used no priors", "The table does not show how", "LOO needs at least"]:
        assert f"This check was not made. {reason}" in text


def test_truncation_is_described():
    fit = mle(simulated("normal"), "1", "normal", truncation=(None, 40))
    assert "For 300 rows, a value above a limit (40.0)" in Page(render_report(fit)).text


@pytest.mark.slow
def test_groups_are_plotted():
    wine = case("wine_random_intercept")[0]
    page = Page(render_report(mle(wine, "temp + (1 | judge)", "normal")))
    assert set("123456789") <= set(page.picture_text("The group effects of judge"))


def test_the_notebook_display_is_a_fragment_with_the_problems():
    page = Page(notebook_html(mle(VISITS.assign(treat=VISITS["treat"][3:]))))
    assert not {"html", "style", "img"} & set(page.tags)
    assert "Problem: 3 of 95 rows were left out" in page.text


def test_problems_replace_the_good_verdict():
    fit = mle()
    fit.problems.append("Something <b>went</b> wrong.")
    page = Page(render_report(fit))
    assert "Something <b>went</b> wrong." in page.text
    assert "passed its checks" not in page.text


def test_rows_left_out_are_counted():
    page = Page(render_report(mle(VISITS.assign(treat=VISITS["treat"][3:]))))
    assert "Rows used: 92. Rows left out: 3." in page.text


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_ratios_are_given_only_on_a_log_scale(family):
    page = Page(render_report(mle(family=family)))
    assert ("Ratio (95% interval)" in page.text) == bool(
        FAMILIES[family].log_link or FAMILIES[family].proportional
    )
    assert not re.search(r"\b(nan|inf|None)\b", page.text)


def test_a_fixed_parameter_is_marked_and_not_plotted():
    page = Page(render_report(mle(fixed={"sigma": 0.5})))
    assert "sigma 0.5 fixed" in page.text
    assert page.count("The draws of") == 2


@pytest.mark.slow
def test_the_terms_of_sigma_get_no_ratio():
    text = Page(render_report(mle(sigma="~ treat"))).text
    assert len(re.findall(r"\(\S+ to \S+\)", text.partition("Ratio (95% interval)")[2])) == 1


@pytest.mark.slow
def test_many_parameters_are_all_listed_but_not_all_plotted():
    y = np.random.default_rng(0).normal(size=300)
    data = pd.DataFrame({"lower": y, "upper": y + 1, "site": np.arange(300) % 30})
    page = Page(render_report(mle(data, "C(site)", "normal")))
    assert "C(site)[T.29]" in page.text
    assert page.count("The draws of") == MOST_PLOTTED


@given(st.floats(-1e6, 1e6), st.integers(-30, 30))
def test_rounding_is_small_beside_the_error(z_score, power):
    error = 3 * 10.0**power
    text = format_number(z_score * error, error)
    assert abs(float(text.replace(",", "").replace("−", "-")) - z_score * error) < error / 20
