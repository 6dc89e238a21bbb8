"""A real SMTP server on loopback."""

import re
import socket
from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller


class MailServer:
    def __init__(self):
        self.port, self.received, self.is_refusing = free_port(), [], False

    async def handle_DATA(self, server, session, envelope):
        if self.is_refusing:
            return "451 Try again later"
        self.received.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def to(self, address):
        return [mail for mail in self.received if mail["To"] == address]


@contextmanager
def running_mail_server(settings=None):
    """With pytest-django's `settings`, this process sends to it."""
    server = MailServer()
    if settings is not None:
        settings.EMAIL_BACKEND, settings.SENDS_MAIL = "django.core.mail.backends.smtp.EmailBackend", True
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
    controller = Controller(server, "127.0.0.1", server.port, ready_timeout=60, server_hostname="localhost")
    controller.start()
    try:
        yield server
    finally:
        controller.stop()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def link_in(text, containing):
    return re.search(rf"http://[^\s<\"]*{containing}[^\s<\"]*", text)[0]
