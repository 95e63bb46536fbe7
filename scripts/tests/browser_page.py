"""The page in Debian's chromium, with 3 cases and with 3,000. CI does not run this.

    python -m unittest discover -s scripts/tests -p browser_page.py

It leaves screenshots in the folder that MSVERIFY_SCREENSHOTS names, if that is set, with the pages.
"""

import html
import json
import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np

from harness import FAIL, ProgramTest
from planted import OWN_DATA, plant, plant_suite, wrong_at

# Uses the page as a reader would, and leaves what it saw in the title.
PROBE = """<script>
const seen = {milliseconds: {}}, table = document.getElementById("cases");
const shown = () => [...table.querySelectorAll("tbody tr")].filter(row => row.offsetHeight > 0);
const column = i => shown().map(row => row.cells[i].textContent);
function timed(name, act) {
  const start = name === "load" ? 0 : performance.now();
  act();
  document.body.offsetHeight;
  seen.milliseconds[name] = Math.round(performance.now() - start);
}
const sort = i => timed("sort", () => table.querySelectorAll("th button")[i].click());
timed("load", () => {});
seen.overflows = document.documentElement.scrollWidth > innerWidth;
seen.fills = ["fail", "pass"].map(mark => document.querySelector(`.graph .${mark} rect`))
                             .map(box => box && getComputedStyle(box).fill);
sort(3); seen.worst_first = column(3);
sort(3); seen.best_first = column(3);
sort(1); seen.by_name = column(1);
const link = shown().map(row => row.querySelector("a")).findLast(Boolean);
link.click();
seen.opened = document.querySelector(link.hash + " .repeat").checkVisibility();
const filter = table.querySelector("input");
const type = text => { filter.value = text; filter.dispatchEvent(new Event("input")); };
timed("filter", () => type("ONE CHANNEL"));
table.querySelector(".more").click();
seen.filtered = shown().length;
timed("show all", () => type(""));
seen.rows = shown().length;
seen.injected = window.injected ?? false;
document.title = JSON.stringify(seen);
</script>"""


@unittest.skipUnless(shutil.which("chromium"), "needs chromium")
class Browser(ProgramTest):
    def chromium(self, page, *flags):
        command = ["chromium", "--headless", "--disable-gpu", "--disable-background-networking"]
        command += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={self.dir / 'profile'}"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []  # It does not start as root otherwise.
        command += ["--window-size=1280,1900", *flags, page.as_uri()]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, check=True).stdout

    def visit(self, cases, *flags):
        self.msverify("compare", "s", *OWN_DATA, *flags, "--html", "r.html", "--json", "r.json", status=FAIL)
        page, probed = self.dir / "r.html", self.dir / "probed.html"
        if folder := os.environ.get("MSVERIFY_SCREENSHOTS"):
            self.chromium(page, f"--screenshot={Path(folder).resolve()}/{cases}-cases.png")
            shutil.copy(page, Path(folder) / f"{cases}-cases.html")
        probed.write_text(page.read_text() + PROBE)
        seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", self.chromium(probed, "--dump-dom"))[1]))
        print(f"{cases} cases, {page.stat().st_size} bytes, milliseconds: {seen['milliseconds']}", file=sys.stderr)

        ratios = sorted(case["worst_ratio"] for case in json.loads((self.dir / "r.json").read_text())["cases"])
        ratios = [np.inf if ratio == sys.float_info.max else ratio for ratio in ratios]
        np.testing.assert_allclose([float(text) for text in seen["best_first"]], ratios[:200], rtol=0.005)
        np.testing.assert_allclose([float(text) for text in seen["worst_first"]], ratios[::-1][:200], rtol=0.005)
        self.assertEqual(
            [seen[key] for key in ("rows", "opened", "overflows", "injected")], [cases, True, False, False]
        )
        return seen

    def test_three_cases(self):
        plant_suite(self.dir / "s", 2)
        plant(self.dir / "s/<img src=x onerror=injected=true>.json", (2, 6, 10, 12), wrong_at(np.s_[:, 3]))
        seen = self.visit(3)
        self.assertEqual((seen["fills"], seen["filtered"]), (["rgb(254, 202, 202)", "rgb(220, 252, 231)"], 1))

    def test_three_thousand_cases(self):
        plant_suite(self.dir / "s", 3000)
        seen = self.visit(3000, "--atol", 1e-5)
        self.assertEqual(seen["by_name"], [f"s/fused_add_{i}.json" for i in range(200)])
        self.assertEqual(seen["filtered"], 500)
