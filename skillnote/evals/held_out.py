"""Sets part of a suite aside, so that a model's patch is judged on cases that the model never saw."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from skillnote.evals.suite import Case, Task

MIN_HELD_OUT = 5
MIN_SHOWN = 3


def is_held_out(case: Case) -> bool:
    """Hold out about half of the cases, by a hash of the prompt alone.

    So a case stays on its side when others are added or its assertions change, and cases with one prompt stay together.
    """
    if isinstance(case, Task) and case.is_model_written:
        return False
    prompt = " ".join(case.prompt.casefold().split())
    return hashlib.sha256(prompt.encode()).digest()[0] < 128


def has_enough(held_out: int, shown: int) -> bool:
    return held_out >= MIN_HELD_OUT and shown >= MIN_SHOWN


@dataclass(frozen=True)
class Split:
    shown: list[Case]  # The search runs these, and the reviser reads their failures.
    held_out: list[Case]

    @property
    def shortage(self) -> str:
        """Why the suite is too small for a search, or "" if it is not."""
        if has_enough(len(self.held_out), len(self.shown)):
            return ""
        return (
            f"The suite has too few cases to hold some out. A search needs {MIN_HELD_OUT} that are held out and "
            f"{MIN_SHOWN} that are not, and the suite has {len(self.held_out)} and {len(self.shown)}. "
            "About half of the cases that you add will be held out."
        )


def split_suite(cases: Iterable[Case]) -> Split:
    """Cases that need a real agent are on neither side."""
    split = Split([], [])
    for case in cases:
        if not case.needs_agent:
            (split.held_out if is_held_out(case) else split.shown).append(case)
    return split
