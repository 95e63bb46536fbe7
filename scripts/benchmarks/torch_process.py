"""Our end of torch_worker.py. PyTorch is large, so it has an environment and a process of its own."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .common import CORES, ROOT


def torch_python() -> str:
    script = 'source scripts/common.sh && use_torch && echo "$MSVERIFY_TORCH"'
    return subprocess.run(["bash", "-c", script], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout[:-1]


class Torch:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def ask(self, method: str, *arguments: Any) -> Any:
        """The process is stopped between requests, since its idle threads would spin on our cores."""
        assert self.process.stdin and self.process.stdout
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps([method, *arguments]), file=self.process.stdin, flush=True)
        reply = self.process.stdout.readline() or sys.exit("PyTorch's process has ended")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(reply)

    def seconds(self, method: str) -> float:
        return float(self.ask("seconds", method))


@contextmanager
def torch_process() -> Iterator[Torch]:
    command = [torch_python(), "-P", str(Path(__file__).with_name("torch_worker.py"))]
    environment = os.environ | {"OMP_NUM_THREADS": str(CORES)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:
        try:
            torch = Torch(process)
            print(torch.ask("describe"))
            yield torch
        finally:
            process.kill()
