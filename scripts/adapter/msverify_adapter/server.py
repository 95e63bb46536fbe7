"""Answers msverify's requests, which are lines of JSON on a socket.

This process imports the framework and never computes. Cases run in a fork of it, so a fresh process, for a repeat or
after a crash, does not cost another import.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import re
import signal
import socket
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

CHANNEL = 3
Message = dict[str, Any]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.set_inheritable(False)
        self.connection = connection
        self.lines = connection.makefile("rb")

    def send(self, message: Message) -> None:
        sys.stdout.flush()
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Message | None:
        line = self.lines.readline()
        return json.loads(line) if line.endswith(b"\n") else None

    def answer_all(self, answer: Callable[[Message], Message]) -> None:
        while (request := self.receive()) is not None:
            self.send(answer(request))

    def close(self) -> None:
        self.lines.close()
        self.connection.close()


def failure(error: BaseException) -> Message:
    """The causes from the outermost in, on one line and without the call stacks that frameworks append."""
    causes = []
    cause: BaseException | None = error
    while cause is not None:
        text = re.split(r"-{10,}\n- (?:C\+\+|The Traceback)|Stack trace:", str(cause))[0]
        text = " ".join(re.sub(r"-{10,}|Traceback \(most recent call last\):(\n+  .*)*", " ", text).split())
        is_ours = type(cause).__module__.startswith(__package__)
        causes.append(text if is_ours else f"{type(cause).__name__}: {text}")
        cause = cause.__cause__
    return {"error": ": ".join(causes)[:1000].encode(errors="replace").decode()}


def compute(back_end: ModuleType, request: Message) -> Message:
    from .case import Case  # It needs NumPy, whose absence must be a reply too.

    try:
        if "directory" not in request:
            return dict(back_end.describe())
        case = Case(request["directory"])
        case.save(back_end.run(case))
        return {}
    except Exception as error:
        return failure(error)


class Worker:
    def __init__(self, back_end: ModuleType, parent_channel: Channel) -> None:
        ours, theirs = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            ours.close()
            parent_channel.close()
            self.work(back_end, Channel(theirs))
        theirs.close()
        self.channel = Channel(ours)
        self.is_used = False

    @staticmethod
    def work(back_end: ModuleType, channel: Channel) -> NoReturn:
        try:
            channel.answer_all(lambda request: compute(back_end, request))
        finally:
            os._exit(1)

    def ask(self, request: Message) -> Message | None:
        with contextlib.suppress(OSError):
            self.channel.send(request)
            return self.channel.receive()
        return None

    def end(self) -> str:
        """Says how it ended. A process that is already dying keeps its own status."""
        os.kill(self.pid, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        self.channel.close()
        if status >= 0:
            return f"exited with status {status}"
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"


class Supervisor:
    def __init__(self, back_end: ModuleType, channel: Channel) -> None:
        self.back_end = back_end
        self.channel = channel
        self.worker: Worker | None = None

    def retire_worker(self) -> str:
        worker, self.worker = self.worker, None
        return worker.end() if worker else ""

    def answer(self, request: Message) -> Message:
        if request.get("alone"):
            self.retire_worker()
        self.worker = self.worker or Worker(self.back_end, self.channel)
        history = {"was_used": True} if self.worker.is_used else {}
        self.worker.is_used = "directory" in request
        reply = self.worker.ask(request)
        if reply is None:
            return {"crash": self.retire_worker(), **history}
        # A framework that has raised may be left in any state.
        if request.get("alone") or "error" in reply:
            self.retire_worker()
        return {**reply, **history}


def serve(name: str) -> NoReturn:
    """The first request names a scratch directory, and asks for the back end's description."""
    channel = Channel(socket.socket(fileno=CHANNEL))
    first = channel.receive() or sys.exit(0)
    # Python starts in the user's directory, which pyenv and a relative PYTHONPATH go by, and leaves before any litter.
    os.chdir(first["scratch"])
    os.environ.update(TMPDIR=first["scratch"], PWD=first["scratch"])
    gc.disable()  # An import makes many objects and little garbage.
    try:
        back_end = importlib.import_module(f"{__package__}.{name}_back_end")
    except Exception as error:
        channel.send(failure(error))
    else:
        gc.freeze()  # A fork that looked through them would copy all their pages.
        gc.enable()
        supervisor = Supervisor(back_end, channel)
        channel.send(supervisor.answer(first))
        channel.answer_all(supervisor.answer)
        supervisor.retire_worker()
    os._exit(0)  # A framework's own farewell takes seconds.
