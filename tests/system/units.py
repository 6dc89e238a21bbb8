"""What systemd would start from `deploy/systemd`, started without it."""

import re
import shlex
import subprocess
from contextlib import contextmanager

from bench.proxy import DEPLOY

UNITS = DEPLOY / "systemd"
PROGRAM = "/opt/skillnote/bin/skillnote"


def directive(unit, name):
    (value,) = re.findall(rf"^{name}=(.*)$", (UNITS / unit).read_text(), re.MULTILINE)
    return value


def example_environment():
    return dict(word.split("=", 1) for word in shlex.split((UNITS / "env.example").read_text(), comments=True))


@contextmanager
def running_target(folder, command, settings, ports):
    """All at once, and each with a data folder of its own, as on several hosts. `ports` replace the instances."""
    ports, processes = iter(ports), []
    try:
        for wanted in directive("skillnote.target", "Wants").split():
            line = directive(re.sub(r"@\d+", "@", wanted), "ExecStart").replace(PROGRAM, command)
            arguments = shlex.split(line.replace("%i", str(next(ports))) if "@" in wanted else line)
            environment = {**settings, "SKILLNOTE_DATA_DIR": str(folder / wanted)}
            with open(folder / f"{wanted}.log", "wb") as log:
                processes.append(subprocess.Popen(arguments, env=environment, cwd=folder, stdout=log, stderr=log))
        yield processes
    finally:
        for process in processes:
            process.terminate()
        statuses = [process.wait(60) for process in processes]
    assert set(statuses) == {0}
