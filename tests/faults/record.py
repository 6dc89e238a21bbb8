"""What the clients were told and shown. It is kept apart from the site, which cannot alter it."""

import math
import threading
import time
import traceback
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.faults.waiting import STOP, GaveUp, Stopped

NO_REPLY = 0


@dataclass
class Phase:
    """From the preparing of one fault to that of the next. `excuses` are the failures that it may cause."""

    name: str
    excuses: tuple = ()
    began: float = field(default_factory=time.monotonic)
    recovery: dict = field(default_factory=dict)  # Seconds, by what recovered.


@dataclass
class Life:
    """When each step in one skill's life was acknowledged."""

    published: dict = field(default_factory=dict)  # By version.
    withdrawal_sent: float = math.inf
    withdrawn: float = math.inf


class Sight(NamedTuple):
    """One answer to a read. `served` maps a name to a version; `asked` is a name, "*" for all, or "" for a search."""

    where: str
    began: float
    ended: float
    asked: str
    served: dict


class Reply(NamedTuple):
    """A request that did not get the answer that a healthy site gives."""

    request: str
    began: float
    ended: float
    status: int
    text: str = ""


class Delivery(NamedTuple):
    id: str
    at: float
    fact: tuple


class Violation(NamedTuple):
    at: float
    kind: str
    text: str


class Record:
    def __init__(self):
        self.phases = [Phase("start")]
        self.lives = {}
        self.writes, self.sights, self.failures, self.deliveries, self.violations = [], [], [], [], []
        self.promises = defaultdict(list)  # A fact, such as ("comment", skill, text), and each time it was promised.
        self.lock = threading.Lock()

    def promise(self, *fact, times=1):
        with self.lock:
            self.promises[fact] += [time.monotonic()] * times

    def violate(self, kind, text):
        self.violations.append(Violation(time.monotonic(), kind, text))

    @contextmanager
    def stopping_on_failure(self):
        """Around the work of a thread. What it could not finish would only make the rest of the run wait in vain."""
        try:
            yield
        except Stopped:
            pass
        except Exception as error:  # noqa: BLE001
            self.violate("stopped", str(error) if isinstance(error, GaveUp) else traceback.format_exc())
            STOP.set()

    def phase_at(self, moment):
        return next((phase for phase in reversed(self.phases) if phase.began <= moment), self.phases[0])
