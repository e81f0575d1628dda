"""A report in Chromium, on a phone's screen and on paper."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import coarse_pp as cp

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PHONE = 375
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Chromium does not start as root with its sandbox on.
    *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
]
# A window cannot be as narrow as a phone, and a report allows no script. A frame solves both.
FRAME = """<!DOCTYPE html><meta charset="utf-8">
<script>
function measure(page) {
  const all = selector => [...page.querySelectorAll(selector)];
  document.body.textContent = JSON.stringify({
    screen: page.documentElement.clientWidth,
    page: page.documentElement.scrollWidth,
    cut_off: all("section").filter(s => s.scrollWidth > s.clientWidth).map(s => s.id),
    answers: all(".verdict td:last-child").map(cell => cell.clientWidth),
    pictures: all("img").map(image => image.naturalWidth),
  });
}
</script>
<body><iframe width="%d" onload="measure(this.contentDocument)" srcdoc="%s"></iframe></body>
"""


def chromium(page, *options):
    profile = f"--user-data-dir={page.with_name('profile')}"
    command = [CHROMIUM, *FLAGS, profile, *options, page.as_uri()]
    return subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="There is no chromium on PATH.")
def test_a_report_fits_a_phone_and_prints(tmp_path):
    name = "number_of_positive_lymph_nodes_found_at_the_first_operation"
    data = cp.datasets.load("breast_cancer").rename(columns={"nodes": name})
    formula = f"surv(days, event) ~ hormone + grade + {name}"
    report, frame, pdf = (tmp_path / each for each in ("report.html", "frame.html", "report.pdf"))
    cp.fit(formula, data, family="weibull", method="mle", seed=0).report(report)

    text = report.read_text(encoding="utf-8")
    frame.write_text(FRAME % (PHONE, html.escape(text)), encoding="utf-8")
    dumped = chromium(frame, "--hide-scrollbars", "--dump-dom")
    found = json.loads(re.search(r"<body>(.*)</body>", dumped, re.DOTALL)[1])
    assert found["page"] == found["screen"] == PHONE
    assert found["cut_off"] == []
    assert min(found["answers"]) > PHONE / 2
    assert min(found["pictures"]) > 0

    chromium(report, f"--print-to-pdf={pdf}")
    # A blank page or an error prints on one sheet, and a broken layout on dozens.
    assert 4 <= len(re.findall(rb"/Type\s*/Page\b", pdf.read_bytes())) <= 12
