import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from django.db import close_old_connections

from skillnote.environment import WEB_THREADS

Result = TypeVar("Result")

# Django's requests run on these too, so a process never wants more connections than its pool holds.
REQUEST_THREADS = ThreadPoolExecutor(WEB_THREADS, thread_name_prefix="request")


async def in_thread(work: Callable[[], Result], threads: Executor = REQUEST_THREADS) -> Result:
    """Run code that uses the database, and give its connection back as the end of a Django request would."""

    def run() -> Result:
        try:
            return work()
        finally:
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(threads, copy_context().run, run)
