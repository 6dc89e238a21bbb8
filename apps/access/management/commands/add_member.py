from argparse import ArgumentParser
from typing import Any

from apps.access.actions import set_grant
from apps.access.models import Role
from apps.core.actor import OPERATOR
from apps.core.management.base import OperatorCommand


class Command(OperatorCommand):
    help = "Give a user a role on a collection."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("collection")
        parser.add_argument("user")
        parser.add_argument("--role", choices=Role.labels, default="reader")

    def handle(self, *args: Any, **options: Any) -> None:
        grant = set_grant(
            actor=OPERATOR, collection_name=options["collection"], member=options["user"], role=options["role"]
        )
        self.stdout.write(f"{grant.user} has the {options['role']} role on {grant.collection}.")
