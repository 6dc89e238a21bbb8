from typing import TypedDict


class JobReference(TypedDict):
    id: str


class Queued(TypedDict):
    job: JobReference
