from django.db import connection
from django.test.utils import CaptureQueriesContext


def queries_of(caller, address):
    """How many queries a GET takes, once whatever it keeps between requests is warm."""
    caller.get(address)
    with CaptureQueriesContext(connection) as captured:
        assert caller.get(address).status_code < 400, address
    return len(captured)
