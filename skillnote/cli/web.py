"""One web process of `skillnote serve`, on the listening socket that it inherits."""

import socket
import sys

import uvicorn

from skillnote.asgi import application, end_streams


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        end_streams()  # uvicorn tells the app of a shutdown only after it has waited for every reply to end.
        await super().shutdown(sockets)


def main(listener: int) -> None:
    # Django has set up logging, with the filter that hides tokens in paths.
    config = uvicorn.Config(
        application, log_config=None, lifespan="on", ws="none", server_header=False, timeout_graceful_shutdown=5
    )
    _Server(config).run(sockets=[socket.socket(fileno=listener)])


if __name__ == "__main__":
    main(int(sys.argv[1]))
