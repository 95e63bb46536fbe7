"""The manual's tables of operators and rules, which `msconv list` prints from the registry."""

import collections
import re

from harness import ROOT, TROUBLE, ProgramTest


class Tables(ProgramTest):
    def page(self, table):
        return self.call("msconv", "list", table).stdout

    def rows(self, table):
        lines = [line for line in self.page(table).splitlines() if line.startswith("| `")]
        self.assertGreater(len(lines), 100)
        return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]

    def test_the_manual_is_current(self):
        for table in ("operators", "rules"):
            with self.subTest(table):
                stored = (ROOT / "docs" / f"{table}.md").read_text()
                self.assertEqual(stored.splitlines(), self.page(table).splitlines(), "run scripts/update-docs")

    def test_rule_labels_are_unique(self):
        counts = collections.Counter(row[0] for row in self.rows("rules"))
        self.assertEqual([label for label, count in counts.items() if count > 1], [])

    def test_each_row_has_its_cells_and_a_summary(self):
        for table, cells in (("operators", 5), ("rules", 3)):
            self.assertEqual([row for row in self.rows(table) if len(row) != cells or not row[-1]], [])

    def test_another_table_is_refused(self):
        self.call("msconv", "list", "chips", status=TROUBLE, says=["operators or rules"])
