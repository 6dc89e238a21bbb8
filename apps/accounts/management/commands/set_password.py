from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from apps.accounts.actions import set_password
from apps.accounts.management.passwords import read_password
from apps.core.actor import OPERATOR
from apps.core.management.base import OperatorCommand


class Command(OperatorCommand):
    help = "Set a user's password, which ends their sign-ins."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--password-stdin", action="store_true", help="read the password from standard input")

    def handle(self, *args: Any, **options: Any) -> None:
        password = read_password(options["password_stdin"], self.stderr)
        if password is None:
            raise CommandError("There is no terminal to ask on; use --password-stdin.")
        set_password(actor=OPERATOR, username=options["name"], password=password)
        self.stdout.write("The password is set.")
