"""JUnit, CSV, Markdown and HTML: what they say, and that users' names stay text in them."""

import csv
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import unittest
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np

from harness import FAIL, PASS, TROUBLE, UNDECIDED, ProgramTest, elementwise, kernel, node, tensor, validate
from planted import OWN_DATA, plant, wrong_at

FLAGS = ("--json", "r.json", "--junit", "r.xml", "--csv", "r.csv", "--markdown", "r.md", "--html", "r.html")
TAIL = "only the tail block is wrong: [:,16:]"

# Negates its input, but not beyond the last whole block of 16.
WRONG_TAIL = """
import sys, numpy as np
x = np.load(sys.argv[1] + "/in0.npy")
x[:, :16] *= -1
np.save(sys.argv[1] + "/out0.npy", x)
"""

# Negates twice, and doubles in the first step. The second result is that step's, if it is asked for.
WRONG_FIRST_NODE = """
import sys, numpy as np
x = np.load(sys.argv[1] + "/in0.npy")
np.save(sys.argv[1] + "/out0.npy", 2 * x)
np.save(sys.argv[1] + "/out1.npy", -2 * x)
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if not self.elements or self.elements[-1][0] not in ("script", "style"):
            self.texts.append(data)

    def classes(self, wanted):
        return [attrs.get("class") for tag, attrs in self.elements if tag == wanted and "class" in attrs]

    def skeleton(self):
        return [(tag, sorted(attrs)) for tag, attrs in self.elements]


def negation(source="x", result="z", shape=(4, 20)):
    x, z = tensor(source, shape), tensor(result, shape)
    return kernel([x], [node("Neg", [x], z)], [z])


class ReportTest(ProgramTest):
    def read(self, name):
        return (self.dir / name).read_bytes().decode()

    def junit(self):
        """Each test's name and the element that says how it ended, with the counts checked."""
        root = ElementTree.fromstring(self.read("r.xml"))
        (suite,) = root
        tests = suite.findall("testcase")
        self.assertEqual((root.tag, suite.tag, int(suite.get("tests"))), ("testsuites", "testsuite", len(tests)))
        for attribute, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            self.assertEqual({root.get(attribute), suite.get(attribute)}, {str(len(suite.findall("*/" + tag)))})
        self.assertEqual(len({(test.get("classname"), test.get("name")) for test in tests}), len(tests))
        return {test.get("name"): next((end for end in test if end.tag != "system-out"), None) for test in tests}

    def endings(self):
        return {name: None if end is None else end.tag for name, end in self.junit().items()}

    def rows(self):
        return list(csv.DictReader(io.StringIO(self.read("r.csv"), newline="")))

    def rerun(self, command, status=FAIL):
        done = subprocess.run(["bash", "-c", command + " --json -"], cwd=self.dir, capture_output=True, check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        return json.loads(done.stdout)

    def wrong_runner(self):
        (self.dir / "wrong.py").write_text(WRONG_TAIL)
        return "exec:" + shlex.join([sys.executable, "wrong.py"])


class Formats(ReportTest):
    def setUp(self):
        super().setUp()
        plant(self.dir / "s/good.json", (4, 20))
        plant(self.dir / "s/tail.json", (4, 20), wrong_at(np.s_[:, 16:]))

    def add_undecided(self):
        x, a, b, z = (tensor(name, (8,)) for name in "xabz")
        self.write("s/open.json", kernel([x], [node("Exp", [x], a), node("Exp", [x], b), node("Sub", [a, b], z)], [z]))
        np.savez(self.dir / "s/open.npz", in0=np.ones(8, "float32"), out0=np.zeros(8, "float32"))

    def test_each_format_tells_of_each_verdict(self):
        self.add_undecided()
        self.write("s/lost.json", elementwise("Add"))
        text = self.msverify("compare", "s", *OWN_DATA, *FLAGS, status=TROUBLE).stdout
        endings = {"s/good.json": None, "s/lost.json": "error", "s/open.json": "skipped", "s/tail.json": "failure"}
        self.assertEqual(self.endings(), endings)
        self.assertRegex(self.junit()["s/open.json"].get("message"), "^undecided: ")
        self.assertEqual([row["verdict"] for row in self.rows()], ["pass", "error", "undecided", "fail"])
        failing = self.rows()[-1]
        self.assertEqual(
            [failing[key] for key in ("op", "outside", "elements", "pattern")], ["Add", "16", "80", "tail"]
        )
        self.assertRegex(
            self.read("r.md"), "^## ERROR: msverify compare, 4 cases: 1 pass, 1 fail, 1 undecided, 1 error"
        )
        self.assertIn("patterns: 1 tail", self.read("r.md"))
        self.assertRegex(self.read("r.html"), "<body>\n<header[^>]*><h1><b>ERROR</b>")

        texts = [text, " ".join(Page(self.read("r.html")).texts), self.read("r.md"), self.read("r.csv")]
        texts.append("".join(ElementTree.fromstring(self.read("r.xml")).itertext()))
        for each in texts:
            self.assertIn(TAIL, each)
            for case in json.loads(self.read("r.json"))["cases"][1:]:
                self.assertIn(case["repeat"], each)

    def test_the_command_in_a_report_repeats_the_failure(self):
        self.msverify("compare", "s", *OWN_DATA, *FLAGS, status=FAIL)
        command = re.search("^repeat +(.*)", self.junit()["s/tail.json"].text, re.MULTILINE)[1]
        (again,) = self.rerun(command)["cases"]
        self.assertEqual(again["results"], json.loads(self.read("r.json"))["cases"][1]["results"])

    def test_undecided_is_no_pass_even_if_allowed(self):
        self.add_undecided()
        self.msverify("compare", "s/open.json", *OWN_DATA, *FLAGS, status=UNDECIDED)
        self.msverify("compare", "s/open.json", *OWN_DATA, *FLAGS, "--allow-undecided")
        self.assertEqual(self.endings(), {"s/open.json": "skipped"})
        self.assertRegex(self.read("r.md"), "^## UNDECIDED")

    def test_draws_and_repeated_files_are_tests_of_their_own(self):
        self.msverify("compare", "s/good.json", "s/good.json", "--runner", "emulate", "--repeat", 2, *FLAGS)
        self.assertEqual(list(self.junit())[1:3], ["s/good.json, seed 1", "s/good.json, seed 0 (2)"])
        for name in ("r.xml", "r.md", "r.html"):
            self.assertIn("emulation, not a device", self.read(name))

    def test_the_page_needs_no_other_file(self):
        self.msverify("compare", "s", *OWN_DATA, *FLAGS, status=FAIL)
        page = Page(self.read("r.html"))
        self.assertEqual(page.classes("g"), ["fail", "fail", "pass", "pass"])
        self.assertEqual(page.classes("figure"), ["histogram", "map"])
        links = [attrs[key] for _, attrs in page.elements for key in ("src", "href") if key in attrs]
        self.assertEqual({link[0] for link in links}, {"#"})
        self.assertNotRegex(self.read("r.html"), r"url\(|@import|fetch\(")

    def test_stdout_takes_one_report_alone(self):
        for flag, start in {"--junit": "<?xml", "--csv": "path,", "--markdown": "## FAIL", "--html": "<!DOC"}.items():
            self.assertTrue(self.msverify("compare", "s", *OWN_DATA, flag, "-", status=FAIL).stdout.startswith(start))
        self.msverify("compare", "s", *OWN_DATA, "--csv", "-", "--json", "-", status=TROUBLE, says=["stdout already"])

    def test_a_bad_path_is_refused_before_anything_runs(self):
        refusals = {
            "--html no/r.html": "no/r.html: cannot write: No such file",
            "--junit s": "s: cannot write: Is a directory",
            "--csv s/good.npz/r.csv": "cannot write: Not a directory",
            "--markdown s/good.json": "holds a graph",
            "--junit r --html ./r": "--junit goes to ./r already",
        }
        for flags, message in refusals.items():
            self.msverify("compare", "s", "--runner", "exec:touch ran", *flags.split(), status=TROUBLE, says=[message])
        self.assertEqual(os.listdir(self.dir), ["s"])

    def test_a_failed_write_spares_the_other_reports(self):
        (self.dir / "r.xml").write_text("old")
        os.link(self.dir / "r.xml", self.dir / "old.xml")
        self.msverify("compare", "s", *OWN_DATA, "--csv", "/dev/full", "--junit", "r.xml", status=TROUBLE)
        self.assertEqual((len(self.junit()), self.read("old.xml")), (2, "old"))

    def test_merged_shards_give_the_reports_of_one_run(self):
        self.msverify("compare", "s", *OWN_DATA, *FLAGS[2:-2], status=FAIL)
        whole = self.read("r.csv"), self.read("r.md"), self.endings()
        for part in (1, 2):
            self.msverify("compare", "s", *OWN_DATA, "--shard", f"{part}/2", "--json", part, status=(PASS, FAIL))
        self.msverify("report", "merge", 1, 2, *FLAGS, status=FAIL)
        self.assertEqual((self.read("r.csv"), self.read("r.md"), self.endings()), whole)
        self.assertEqual(Page(self.read("r.html")).classes("figure"), ["histogram", "map"])

    def test_an_edited_part_cannot_bring_markup_or_crash_the_page(self):
        self.msverify("compare", "s/tail.json", *OWN_DATA, "--shard", "1/1", "--json", "p.json", status=FAIL)
        edits = {'"mark": "fail"': r'"mark": "\"><img>"', '"sources": [0, 1]': '"sources": [0, 99]'}
        edits |= {'"cell": [1, 1]': '"cell": [1, 0]', '"axes": [0, 1]': '"axes": [0, 7]'}
        for old, new in edits.items():
            (self.dir / "q.json").write_text(self.read("p.json").replace(old, new))
            self.msverify("report", "merge", "q.json", "--html", "r.html", status=TROUBLE, says=["q.json", "is not"])

    def test_golden_check(self):
        self.write("g/a b.json", negation())
        self.write("g/small.json", negation(shape=(4, 16)))
        self.msverify("golden", "record", "g", "-o", "g.h5")
        check = ("golden", "check", "g.h5", "--runner", self.wrong_runner())
        text = self.msverify(*check, *FLAGS, status=FAIL, says=[TAIL]).stdout
        validate(json.loads(self.read("r.json")), "golden-change-report.schema.json")
        self.assertEqual(self.endings(), {"a b.json": "failure", "small.json": None})
        self.assertEqual([row["pattern"] for row in self.rows()], ["tail", ""])
        self.assertIn(TAIL, self.read("r.md"))
        page = Page(self.read("r.html"))
        self.assertEqual((page.classes("g"), page.classes("figure")), (["fail", "fail"], ["histogram", "map"]))
        again = self.rerun(re.search("repeat +(.*)", text)[1])
        self.assertEqual([(case["name"], case["change"]) for case in again["cases"]], [("a b.json", "changed")])
        self.msverify(*check, "--html", "./g.h5", status=TROUBLE, says=["must not replace"])
        self.msverify("golden", "diff", "g.h5", "g.h5", "--junit", "r.xml")
        self.assertEqual(set(self.endings().values()), {None})

    def test_the_graph_shows_the_node_that_a_second_run_finds_wrong(self):
        x, a, z = (tensor(name, (4, 20)) for name in "xaz")
        self.write("k.json", kernel([x], [node("Neg", [x], a), node("Neg", [a], z)], [z]))
        (self.dir / "wrong.py").write_text(WRONG_FIRST_NODE)
        case = self.case("k.json", "--runner", "exec:" + shlex.join([sys.executable, "wrong.py"]), status=FAIL)
        self.assertEqual([box.get("mark") for box in case["picture"]["boxes"]], [None, "fail", "unjudged", "fail"])
        self.assertIn("the first wrong node is a (Neg)", case["summary"])

    def test_msconv_check(self):
        x, y, z = tensor("x", (2, 3)), tensor("y", (4,)), tensor("z", (2, 3))
        self.write("bad.json", kernel([x, y], [node("Add", [x, y], z)], [z]))
        files = ("s/good.json", "bad.json", "absent.json")
        self.call("msconv", "check", *files, "--target", "gpu", *FLAGS[:-2], status=TROUBLE)
        self.assertEqual(self.endings(), dict(zip(files, (None, "failure", "error"), strict=True)))
        rule = json.loads(self.read("r.json"))["files"][1]["diagnostics"][0]["rule"]
        rows = [(row["verdict"], row["rule"]) for row in self.rows()]
        self.assertEqual(rows, [("pass", ""), ("fail", rule), ("error", "")])
        (again,) = self.rerun(re.search("```sh\n(.*)", self.read("r.md"))[1])["files"]
        self.assertEqual((again["path"], again["target"]), ("bad.json", "gpu"))

    def test_markdown_fits_a_comment_with_long_names(self):
        name = "é" * 3000
        self.write("long.json", negation("x", name))
        np.savez(self.dir / "long.npz", in0=np.ones((4, 20), "float32"), out0=np.ones((4, 20), "float32"))
        path = "./" * 900 + "long.json"
        self.msverify("compare", *[path] * 60, *OWN_DATA, "--markdown", "r.md", status=FAIL)
        text = self.read("r.md")
        self.assertLessEqual(len(text.encode()), 65536)
        self.assertEqual(text.count("</details>") + int(re.search(r"Not shown: (\d+)", text)[1]), 60)
        self.assertIn(path, text)


class Names(ReportTest):
    NAMES = (
        "<img src=x onerror=alert(1)>",
        "</script></style></title></svg></pre></details><script>alert(1)</script>",
        '"\' onload="alert(1)" ]]><!-- &amp; &#60;',
        "=cmd|' C'!A0",
        "+1+1",
        "-2+3",
        ' @SUM(A1),"a";b',
        "a | b \\| [link](https://example.com) ![i](x) @octocat #1 *b* :smile: a@example.com",
        "` `` ``` ~~~ x`",
    )
    UNPRINTABLE = ("a\nb\r\x01\x1b\t\x85\u202e\uffff", r"a\x0ab\x0d\x01\x1b\x09\u0085\u202e\uffff")

    def report_on(self, names):
        """Each name is that of a file and of its wrong result."""
        np.savez(self.dir / "d.npz", in0=np.ones((4, 20), "float32"), out0=np.ones((4, 20), "float32"))
        files = [self.write(name.replace("/", "_"), negation("x" + name, name)) for name in names]
        self.msverify("compare", "--inputs", "d.npz", "--outputs", "d.npz", *FLAGS, "--", *files, status=FAIL)
        return files

    def test_html(self):
        self.report_on([f"plain{i}" for i in range(len(self.NAMES))])
        plain = Page(self.read("r.html"))
        self.report_on(self.NAMES)
        page = Page(self.read("r.html"))
        self.assertEqual(page.skeleton(), plain.skeleton())
        self.assertLessEqual(set(self.NAMES), set(page.texts))

    def test_junit(self):
        files = self.report_on(self.NAMES)
        self.assertEqual(list(self.junit()), files)
        for name, failure in zip(self.NAMES, self.junit().values(), strict=True):
            self.assertTrue(failure.get("message").startswith(name + ": "))
            self.assertEqual((len(failure), name in failure.text), (0, True))

    def test_csv(self):
        self.report_on(self.NAMES)
        expected = ["'" + name if name.lstrip()[0] in "=+-@" else name for name in self.NAMES]
        self.assertEqual([row["result"] for row in self.rows()], expected)
        for row in self.rows():
            self.assertEqual(float(row.pop("cosine")), -1)
            self.assertEqual([cell for cell in row.values() if re.match(r"\s*[-+=@]", cell)], [])

    def test_markdown(self):
        self.report_on(self.NAMES)
        rest = re.sub(r"(?ms)^(`{3,})\w+\n.*?^\1$", "", self.read("r.md"))
        self.assertEqual({len(re.findall(r"(?<!\\)\|", line)) for line in rest.splitlines()}, {0, 7})
        rest = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", rest)
        self.assertNotRegex(re.sub("</?(details|summary)( open)?>", "", rest), r"[<>@\[`=]|alert|example")

    @unittest.skipUnless(shutil.which("cmark-gfm"), "needs GitHub's Markdown reader")
    def test_markdown_as_github_reads_it(self):
        def rendered(names):
            files = self.report_on(names)
            command = ["cmark-gfm", "--unsafe", "-e", "table", "-e", "autolink", "-e", "strikethrough", "r.md"]
            return files, Page(subprocess.check_output(command, cwd=self.dir, text=True))

        files, page = rendered(self.NAMES)
        self.assertEqual(page.skeleton(), rendered([f"plain{i}" for i in range(len(files))])[1].skeleton())
        self.assertLessEqual(set(files), set(page.texts))

    def test_control_characters_are_spelled_out(self):
        name, spelled = self.UNPRINTABLE
        self.report_on([name])
        self.assertEqual((list(self.junit()), [row["result"] for row in self.rows()]), ([spelled], [spelled]))
        for report in ("r.md", "r.html"):
            self.assertIn(spelled, self.read(report))
            self.assertNotRegex(self.read(report), "[\r\x01\x1b\x85\u202e\uffff]")

    def test_stray_bytes_are_replaced_but_their_command_still_works(self):
        name = os.fsdecode(b"k\xff\xc3.json")
        plant(self.dir / name, (4, 20), wrong_at(0))
        self.msverify("compare", name, *OWN_DATA, *FLAGS, status=FAIL)
        self.assertEqual(list(self.junit()), ["k\ufffd\ufffd.json"])
        for report in ("r.md", "r.html"):
            self.assertIn("k\ufffd\ufffd.json", self.read(report))
        self.assertEqual(self.rerun(self.rows()[0]["repeat"])["verdict"], "fail")

    def test_every_command_repeats_its_case(self):
        files = self.report_on([*self.NAMES, self.UNPRINTABLE[0]])
        paths = [self.rerun(row["repeat"])["cases"][0]["path"] for row in self.rows()]
        self.assertEqual([path.removeprefix("./") for path in paths], files)
