from argparse import ArgumentParser
from typing import Any

from apps.accounts.actions import reset_second_factor
from apps.core.actor import OPERATOR
from apps.core.management.base import OperatorCommand


class Command(OperatorCommand):
    help = "Remove a user's authenticator app and recovery codes, so that they can set up new ones."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *args: Any, **options: Any) -> None:
        reset_second_factor(actor=OPERATOR, username=options["name"])
        self.stdout.write(f"{options['name']} now signs in without a second factor.")
