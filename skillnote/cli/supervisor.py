"""Keep a set of processes running, and leave none behind."""

import ctypes
import logging
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

logger = logging.getLogger(__name__)

_STOP_SECONDS = 10
_MOST_QUICK_EXITS = 3
_QUICK_SECONDS = 10
_PR_SET_PDEATHSIG = 1


@dataclass
class Child:
    name: str
    command: list[str]
    descriptors: tuple[int, ...] = ()
    process: subprocess.Popen[bytes] | None = None
    started_at: float = 0
    quick_exits: int = 0

    def start(self, environment: Mapping[str, str], folder: Path) -> None:
        self.started_at = time.monotonic()
        # In a session of its own, a child hears of Ctrl-C from us alone, and only once.
        self.process = subprocess.Popen(
            self.command,
            env=environment,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,  # Logs go to stderr. Only Celery writes here, to say goodbye.
            pass_fds=self.descriptors,
            start_new_session=True,
            preexec_fn=_end_with_parent if sys.platform == "linux" else None,
        )


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def supervise(children: list[Child], environment: Mapping[str, str], folder: Path) -> int:
    """Run until a signal says to stop, restarting what exits. A child that cannot stay up ends it all."""
    received: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda signalled, frame: received.append(signalled))
    try:
        for child in children:
            child.start(environment, folder)
        while not received:
            for child in children:
                if child.process and child.process.poll() is not None and not _restart(child, environment, folder):
                    return 1
            time.sleep(0.2)
        return 0
    finally:
        _stop([child.process for child in children if child.process])


def _restart(child: Child, environment: Mapping[str, str], folder: Path) -> bool:
    child.quick_exits = child.quick_exits + 1 if time.monotonic() - child.started_at < _QUICK_SECONDS else 0
    if child.quick_exits >= _MOST_QUICK_EXITS:
        logger.error("The %s keeps exiting; stopping", child.name)
        return False
    logger.error("The %s exited; starting it again", child.name)
    child.start(environment, folder)
    return True


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for process in processes:
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
