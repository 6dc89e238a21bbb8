"""How hard the tests here try. By default they are brief, and try the same inputs on every run.

SKILLNOTE_TEST_EFFORT=20 tries 20 times as many, and others each time. SKILLNOTE_TEST_SEED repeats such a run.
"""

import os
import random

from hypothesis import seed, settings

EFFORT = int(os.environ.get("SKILLNOTE_TEST_EFFORT", "1"))
SEED = int(os.environ.get("SKILLNOTE_TEST_SEED") or (0 if EFFORT == 1 else random.randrange(2**32)))


def trying(examples):
    """Settings for a property test."""
    return lambda test: seed(SEED)(settings(max_examples=examples * EFFORT, derandomize=False)(test))
