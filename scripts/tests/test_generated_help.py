"""The man pages and shell completions, in the real formatter and shells, against what --help says."""

import re
import shutil
import subprocess
import unittest

from harness import TROUBLE, ProgramTest

# Each prints what its shell offers at the end of a line. bash leaves files to readline, so its request is printed.
ASK_BASH = r"""
source ./completions
compopt() { echo "<$2>"; }
read -ra COMP_WORDS <<<"$1"
[[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
"_${COMP_WORDS[0]}" "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\n' "${COMPREPLY[@]}"
"""
ASK_FISH = "source ./completions; complete --do-complete $argv[1] | cut -f 1"
# zsh completes only at a terminal. Ctrl-T there completes the line, and writes what it became.
ASK_ZSH = r"""
print -r 'fpath=($PWD $fpath); autoload compinit; compinit -u -D
  report() { print -r -- $BUFFER >line.txt; exit }; zle -N report; bindkey ^T report' >setup
zmodload zsh/zpty
zpty shell TERM=dumb zsh -f -i
zpty -w shell 'source ./setup; print RE$#ADY'
zpty -r shell seen '*RE0*'
zpty -w -n shell "$1"$'\t\C-T'
while zpty -r shell seen; do :; done
cat line.txt
"""


def needs(program):
    return unittest.skipUnless(shutil.which(program), f"{program} is not installed")


class GeneratedHelp(ProgramTest):
    def flags_of(self, *words):
        """The long flags of each command from these words on, as --help lists them."""
        text = self.call(*words, "--help").stdout
        members = re.search(r"Subcommands:\n(.*?)\n\n", text, re.S)
        if not members:
            return {" ".join(words): set(re.findall(r"(?m)^  (?:-\w,)?(--[\w-]+)", text)) - {"--help"}}
        names = re.findall(r"(?m)^  (\S+)", members[1])
        return {command: flags for name in names for command, flags in self.flags_of(*words, name).items()}

    def generate(self, kind, name="completions"):
        (self.dir / name).write_text(self.msverify("--generate", kind).stdout)

    def output_of(self, *command):
        done = subprocess.run(command, cwd=self.dir, capture_output=True, text=True, timeout=120, check=True)
        self.assertEqual(done.stderr, "")
        return done.stdout

    @needs("groff")
    def test_a_man_page_has_every_flag_under_its_command(self):
        for program in ("msconv", "msverify"):
            (self.dir / "page.1").write_text(self.call(program, "--generate=man").stdout)
            page = self.output_of("groff", "-man", "-Tascii", "-ww", "-P-cbou", "page.1")
            sections = dict(re.findall(r"(?m)^   (\S.*)\n((?:\n|    .*\n)+)", page))
            expected = self.flags_of(program)
            self.assertEqual(sections.keys(), expected.keys())
            for command, flags in expected.items():
                self.assertLessEqual(flags, set(re.findall(r"--[\w-]+", sections[command])), command)

    def check_offers(self, offers):
        self.assertEqual(offers("msverify dump-"), {"dump-config"})
        self.assertEqual(offers("msverify golden re"), {"record"})
        self.assertEqual(offers("msverify compare k.json --data lar"), {"large", "large-mean"})
        self.assertEqual(offers("msverify compare --target ascend910_"), {"ascend910_93"})
        self.assertEqual(offers("msverify compare --seed "), set())
        # "diff" is also a member of "golden".
        for command in ("diff", "golden diff"):
            (flags,) = self.flags_of("msverify", *command.split()).values()
            self.assertEqual(offers(f"msverify {command} --") - {"--help"}, flags)

    def test_bash(self):
        def offers(line):
            return set(self.output_of("bash", "-c", ASK_BASH, "bash", line).split())

        self.generate("bash")
        self.check_offers(offers)
        self.assertEqual(offers("msverify compare "), {"<default>"})
        self.assertEqual(offers("msverify compare --dump "), {"<dirnames>"})
        self.assertEqual(offers("msverify compare --data = uni"), {"uniform"})

    @needs("fish")
    def test_fish(self):
        def offers(line):
            return set(self.output_of("fish", "--no-config", "-c", ASK_FISH, line).split())

        self.generate("fish")
        self.check_offers(offers)
        self.assertEqual(offers("msverify compare compl"), {"completions"})

    @needs("zsh")
    def test_zsh(self):
        self.generate("zsh", "_msverify")
        for typed, rest in (("golden rec", "ord"), ("golden update --dry", "-run"), ("compare --data uni", "form")):
            line = self.output_of("zsh", "-f", "-c", ASK_ZSH, "zsh", f"msverify {typed}")
            self.assertEqual(line.strip(), f"msverify {typed}{rest}")

    def test_another_kind_is_refused(self):
        self.msverify("--generate", "csh", status=TROUBLE, says=["'csh' is not one of man, bash, zsh, fish"])
