import threading
import time

PATIENCE = 150
STOP = threading.Event()  # Set by a signal, or when a client cannot go on.


class GaveUp(Exception):
    pass


class Stopped(Exception):
    pass


def pause(seconds):
    if STOP.wait(seconds):
        raise Stopped


def wait_for(what, condition, every=0.1):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise GaveUp(f"waited {PATIENCE} s in vain for {what}")
        pause(every)
