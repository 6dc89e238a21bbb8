from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from apps.core.actor import OPERATOR
from apps.core.management.base import OperatorCommand
from apps.operation.backup import write_backup


class Command(OperatorCommand):
    help = "Write everything to one file, while the server runs. The secret key is not in it; keep that apart."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            tables = write_backup(actor=OPERATOR, target=options["file"])["tables"]
        except OSError as error:
            raise CommandError(f"cannot write {options['file']}: {error.strerror}") from error
        skills, users = (tables[label]["rows"] for label in ("versioning.skill", "accounts.user"))
        self.stdout.write(f"Backed up {skills:,} skills and {users:,} users to {options['file']}.")
