"""msverify-slurm on a real Slurm. scripts/test-slurm runs this."""

import contextlib
import getpass
import ipaddress
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from harness import BIN, FAIL, PASS, ROOT, TROUBLE
from test_suites import SATURATING, SuiteTest, timeless

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=200
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
NodeName={host} NodeAddr={address} CPUs=4 RealMemory=1000
PartitionName=all Nodes=ALL Default=YES
"""


def wait_for(condition, what):
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.2)


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def free_ports(address):
    with socket.create_server((address, 0)) as first, socket.create_server((address, 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


@contextlib.contextmanager
def daemon(*command):
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield
        except Exception:
            log.seek(0)
            print(log.read())
            raise
        finally:
            process.terminate()


@contextlib.contextmanager
def cluster():
    # The daemons listen on the address of the host's name.
    host, address = socket.gethostname().split(".")[0], socket.gethostbyname(socket.gethostname())
    if not ipaddress.ip_address(address).is_loopback:
        raise unittest.SkipTest(f"{host} is {address}, and the test needs a host whose name leads to loopback")
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as daemons:
        text = CONFIGURATION.format(
            host=host, address=address, ports=free_ports(address), user=getpass.getuser(), home=home
        )
        Path(home, "slurm.conf").write_text(text)
        Path(home, "munge.key").write_bytes(os.urandom(128))
        os.environ["SLURM_CONF"] = f"{home}/slurm.conf"
        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        daemons.enter_context(daemon("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files))
        wait_for(Path(home, "munge.socket").exists, "munged")
        daemons.enter_context(daemon("slurmctld", "-D"))
        daemons.enter_context(daemon("slurmd", "-D"))
        wait_for(lambda: output_of("sinfo", "--noheader", "--format=%T") == "idle", "the node")
        yield
        output_of("scancel", "--me")
        wait_for(lambda: not output_of("squeue", "--noheader"), "the jobs to end")


def setUpModule():
    unittest.enterModuleContext(cluster())


class SlurmTest(SuiteTest):
    OUT = "the 100%j reports"

    def setUp(self):
        super().setUp()
        self.write_suite(wrong=(4,), count=6)
        self.out = self.dir / self.OUT

    def submit(self, *arguments, status=PASS, says=(), msverify=BIN / "msverify"):
        script = ROOT / "scripts/slurm/msverify-slurm"
        environment = os.environ | {"MSVERIFY": str(msverify)}
        return self.call(script, "--out", self.OUT, *arguments, status=status, says=says, env=environment)

    def wrapper(self, before="", after=""):
        """An msverify that does something more as task 2."""
        path = self.dir / "wrapped"
        in_task = '[ "$SLURM_ARRAY_TASK_ID" != 2 ] || {{ {}; }}\n'
        run = f"'{BIN}/msverify' \"$@\"\nstatus=$?\n"
        path.write_text(
            "#!/bin/sh\n" + in_task.format(before or ":") + run + in_task.format(after or ":") + "exit $status"
        )
        path.chmod(0o755)
        return path

    def test_the_merged_report_is_that_of_one_run(self):
        shutil.move(self.dir / "k", self.dir / "my $kernels; *")
        command = ("compare", "my $kernels; *", *SATURATING)
        self.submit(
            "--shards", 3, "--mem=200M", "--wait", "--", *command, status=FAIL, says=["6 cases: 5 pass, 1 fail"]
        )
        merged = json.loads((self.out / "report.json").read_text())
        self.assertEqual(timeless(merged), self.report(*command, "--max-memory", "150M", status=FAIL))
        for extension in ("xml", "csv", "md", "html"):
            self.assertIn("04.json", (self.out / f"report.{extension}").read_text())

    def test_a_golden_check_with_an_empty_shard_and_no_waiting(self):
        self.msverify("golden", "record", "k/00.json", "-o", "g.h5")
        job = self.submit("--shards=2%1", "--", "golden", "check", "g.h5", "--threads=1").stdout.strip()
        wait_for(lambda: "JobState=COMPLETED" in output_of("scontrol", "show", "job", job), "the merge")
        self.assertEqual((self.out / "status").read_text(), "0\n")
        self.assertEqual(json.loads((self.out / "report.json").read_text())["totals"]["identical"], 1)

    def test_a_task_that_dies_fails_the_merge_even_after_writing_its_report(self):
        self.out.mkdir()
        (self.out / "report.json").write_text("of an earlier run")
        arguments = ("--shards", 3, "--wait", "--", "compare", "k", "--runner", "emulate")
        self.submit(*arguments, msverify=self.wrapper(after="kill -KILL $$"), status=TROUBLE, says=["2/3 is missing"])
        self.assertFalse((self.out / "report.json").exists())

    def test_a_task_that_slurm_ends_fails_the_merge_job(self):
        cancelling = self.wrapper(before='scancel "${SLURM_ARRAY_JOB_ID}_2"; sleep 300')
        job = self.submit(
            "--shards", 2, "--", "compare", "k", "--runner", "emulate", msverify=cancelling
        ).stdout.strip()
        wait_for(lambda: "JobState=FAILED" in output_of("scontrol", "show", "job", job), "the merge")
        self.assertIn("ExitCode=2:0", output_of("scontrol", "show", "job", job))
        self.assertIn("shard 2/2 is missing", (self.out / "report.txt").read_text())

    def test_bad_usage_submits_nothing(self):
        command = ("--", "compare", "k", "--runner", "emulate")
        self.submit(*command, status=TROUBLE, says=["--shards needs"])
        self.submit("--shards", status=TROUBLE, says=["--shards needs"])
        self.submit("--shards", 2, "--", "run", "k", status=TROUBLE, says=["must follow"])
        self.submit("--shards", 2, "--mem", "1G", *command, status=TROUBLE, says=["--OPTION=VALUE"])
        self.submit("--shards", 2, *command, "--json=a.json", status=TROUBLE, says=["--json is for this script"])
        self.submit("--shards", 2, *command, msverify="absent", status=TROUBLE, says=["cannot find absent"])
        self.submit("--shards", 2, "--partition=absent", *command, status=TROUBLE, says=["sbatch refused"])
        self.assertEqual(output_of("squeue", "--noheader", "--states=PENDING,RUNNING"), "")
