"""Django's PostgreSQL backend, with a pool that is of use again as soon as the server is."""

import select
from typing import Any

from django.db.backends.postgresql import base
from psycopg_pool import PoolTimeout

_SECONDS_IN_AN_OUTAGE = 0.1
# Only `core.prepared` sends parameters apart, and planning its joins afresh costs more than running them.
_KEEP_PLANS = "SET plan_cache_mode = force_generic_plan"
# A host that vanishes in mid-write keeps its locks until the server notices, by default after two hours.
_PROBE_US = (
    "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; "
    "SET tcp_user_timeout = 30000"
)


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """A restart kills every idle connection, and the pool's own check pauses ever longer after each of them."""
        while True:
            connection = self._next_connection(conn_params)
            if not (self.pool and _was_hung_up_on(connection)):
                return connection
            connection.close()
            self.pool.putconn(connection)

    def _next_connection(self, conn_params: dict[str, Any]) -> Any:
        """A short outage is waited out. In a longer one, waiting would only pile up requests behind these threads."""
        if not self.pool:
            return super().get_new_connection(conn_params)
        try:
            connection = super().get_new_connection(conn_params)
        except PoolTimeout:
            self.pool.timeout = _SECONDS_IN_AN_OUTAGE
            raise
        self.pool.timeout = self.settings_dict["OPTIONS"]["pool"]["timeout"]
        return connection

    def _configure_connection(self, connection: Any) -> bool:
        super()._configure_connection(connection)  # type: ignore[misc]
        connection.execute(f"{_PROBE_US}; {_KEEP_PLANS}")
        return True


def _was_hung_up_on(connection: Any) -> bool:
    """An idle connection has nothing to read but the server's goodbye, or the error of a keepalive."""
    waiting = select.poll()
    waiting.register(connection.fileno(), select.POLLIN)
    return bool(waiting.poll(0))
