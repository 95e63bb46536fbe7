"""The reports of a suite of 3,000 cases."""

import json
from xml.etree import ElementTree

from harness import FAIL, PASS, ProgramTest
from planted import OWN_DATA, plant_suite


class LargeSuite(ProgramTest):
    def test_reports_stay_small_and_complete(self):
        plant_suite(self.dir / "s", 3000)
        flags = ("--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--html", "r.html")
        self.msverify("compare", "s", *OWN_DATA, *flags, status=FAIL)
        self.assertEqual(len(ElementTree.parse(self.dir / "r.xml").findall("*/testcase/failure")), 2000)
        comment = (self.dir / "r.md").read_text()
        self.assertLessEqual(len(comment), 65536)
        self.assertIn(f"Not shown: {2000 - comment.count('</details>')} more cases", comment)
        self.assertLess((self.dir / "r.html").stat().st_size, 8 << 20)
        self.assertEqual((self.dir / "r.html").read_text().count('<pre class="repeat">'), 2000)

        def figures(report):
            cases = json.loads((self.dir / report).read_text())["cases"]
            return [(case.get("picture"), case["results"]) for case in cases]

        whole = figures("r.json")
        self.assertEqual(sum("pattern" in result for _, (result,) in whole), 2000)
        self.assertEqual(sum("errors" in result for _, (result,) in whole), 200)
        for part in (1, 2):
            self.msverify("compare", "s", *OWN_DATA, "--shard", f"{part}/2", "--json", part, status=(PASS, FAIL))
        self.msverify("report", "merge", 1, 2, "--json", "merged.json", status=FAIL)
        self.assertTrue(figures("merged.json") == whole)
