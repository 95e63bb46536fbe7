"""Each way of installing gives programs that do the main job outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from harness import BIN, ROOT, ProgramTest

BUILD = BIN.parent
RUNTIMES = re.compile(r"ld-linux|lib(c|m|gcc_s|stdc\+\+)\.so")
PRODUCT = {
    "name": "MatMul",
    "attr": {"transpose_a": False, "transpose_b": False},
    "input_desc": [{"shape": [16, 32], "data_type": "float32"}, {"shape": [32, 8], "data_type": "float32"}],
}
USERS_TEST = """
import importlib.resources, numpy as np, msverify
assert importlib.resources.files(msverify).joinpath("py.typed").is_file()
a, b = np.random.default_rng(0).normal(size=(2, 8, 8)).astype(np.float32)
msverify.assert_matches("MatMul", [a, b], [a @ b], transpose_a=False, transpose_b=False)
try:
    msverify.assert_matches("MatMul", [a, b], [b @ a], transpose_a=False, transpose_b=False)
except AssertionError as mismatch:
    print(mismatch)
"""
USERS_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(kernels NONE)
enable_testing()
find_package(msverify 0.1 REQUIRED)
add_test(NAME legal COMMAND msverify::msconv check "${CMAKE_SOURCE_DIR}/product.json")
add_test(NAME right COMMAND msverify::msverify compare "${CMAKE_SOURCE_DIR}/product.json" --runner emulate)
msverify_add_golden_tests(suite.h5 RUNNER emulate)
"""
needs_ccache = unittest.skipUnless(shutil.which("ccache"), "without ccache, pip would compile everything again")


class Packages(ProgramTest):
    def run_here(self, *command, env=None):
        done = subprocess.run(command, cwd=self.dir, env=env, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, f"{command}\n{done.stdout}{done.stderr}")
        return done.stdout

    def users_environment(self, prefix):
        return {"PATH": f"{prefix / 'bin'}:/usr/bin:/bin", "TMPDIR": str(self.dir)}

    def check_installation(self, prefix):
        """Returns the shared libraries that verifying a product loads."""
        env = self.users_environment(prefix)
        kernel = self.write("product.json", PRODUCT)
        self.run_here("msconv", "convert", kernel, "-o", "product.onnx", env=env)
        runner = f"onnxruntime:{sys.executable}"
        report = json.loads(self.run_here("msverify", "compare", kernel, "--runner", runner, "--json", "-", env=env))
        self.assertEqual(report["verdict"], "pass")

        self.run_here("msverify", "golden", "record", kernel, "-o", "suite.h5", env=env)
        (self.dir / "CMakeLists.txt").write_text(USERS_PROJECT)
        self.run_here("cmake", "-S.", "-Buser", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
        self.assertIn("0 tests failed out of 3", self.run_here("ctest", "--test-dir", "user"))

        schemas = {path.name for path in (ROOT / "schemas").glob("*.schema.json")}
        self.assertEqual({path.name for path in (prefix / "share/msverify/schemas").iterdir()}, schemas)
        for name in ("msconv", "msverify"):
            for pattern in (f"man/man1/{name}.1*", f"bash*/*/{name}", f"zsh/*/_{name}", f"fish/*/{name}.fish"):
                (path,) = (prefix / "share").glob(pattern)
                self.assertGreater(path.stat().st_size, 0, path)

        tracing = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(self.dir / "loader")}
        self.run_here("msverify", "compare", kernel, "--runner", "emulate", env=env | tracing)
        (trace,) = self.dir.glob("loader.*")
        loaded = [Path(path) for path in re.findall(r"calling init: (.*)", trace.read_text())]
        self.assertIn("libopenblas.so.0", [path.name for path in loaded])
        return loaded

    def test_cmake_install_may_be_moved(self):
        self.run_here("cmake", "--install", BUILD, "--prefix", self.dir / "first")
        self.check_installation((self.dir / "first").rename(self.dir / "a second place"))

    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "this is not Debian")
    def test_deb(self):
        self.run_here("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", "made")
        (deb,) = self.dir.glob("made/msverify_*.deb")
        self.run_here("dpkg-deb", "--extract", deb, "root")
        loaded = self.check_installation(self.dir / "root/usr")

        named = re.findall(r"(?:^|, )([^ ,\n]+)", self.run_here("dpkg-deb", "--field", deb, "Depends"))
        self.assertEqual([name for name in named if name.endswith("-dev")], [])
        others = [f"--no-{kind}" for kind in ("recommends", "suggests", "conflicts", "breaks", "replaces", "enhances")]
        needed = re.findall(r"(?m)^\w\S*", self.run_here("apt-cache", "depends", "--recurse", *others, *named))
        files = subprocess.run(["dpkg-query", "--listfiles", *needed], capture_output=True, text=True, check=False)
        provided = {Path(line).name for line in files.stdout.splitlines()}
        self.assertEqual([path for path in loaded if path.name not in provided], [])

    def pip(self, *arguments):
        # The compiler and flags of scripts/test, so that ccache has every object.
        env = os.environ | {"CXX": "c++", "CMAKE_ARGS": "-DMSVERIFY_WERROR=ON"}
        self.run_here(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments, env=env)

    def check_pip_install(self, requirement):
        venv = self.dir / "an environment"
        self.run_here(sys.executable, "-m", "venv", "--without-pip", venv)
        self.pip("--python", venv / "bin/python", "install", "--no-compile", requirement)
        foreign = [path for path in self.check_installation(venv) if not path.is_relative_to(venv)]
        self.assertEqual([path for path in foreign if not RUNTIMES.match(path.name)], [])
        # The environment is not activated, as when an editor runs the tests.
        report = self.run_here(venv / "bin/python", "-c", USERS_TEST, env=self.users_environment(self.dir))
        self.assertRegex(report, "^FAIL")

    @needs_ccache
    def test_wheel(self):
        self.pip("wheel", "--no-deps", "--wheel-dir", "made", ROOT)
        (wheel,) = self.dir.glob("made/msverify-*-py3-none-linux_*.whl")
        self.check_pip_install(wheel)

    @needs_ccache
    @unittest.skipUnless((ROOT / ".git").exists(), "this is no git checkout")
    def test_pip_install_from_git(self):
        self.check_pip_install(f"git+{ROOT.as_uri()}")
