from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import DatabaseError

from apps.core.actor import OPERATOR
from apps.core.errors import Refusal
from apps.core.startup import migrating_alone
from apps.operation.backup import Backup
from apps.operation.restore import restore_backup

_ON_HOLD = (
    "Tokens get 503 for now, since the backup revives whatever was withdrawn or revoked after it was made. "
    "Take that back again in the browser, then run `skillnote manage resume_delivery`."
)


class Command(BaseCommand):
    help = "Verify a backup, and load it into an empty database of either kind. Stop the server first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--resume", action="store_true", help="serve agents at once")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            backup = Backup(options["file"])
            with migrating_alone():
                lost = restore_backup(actor=OPERATOR, backup=backup, resume=options["resume"])
        except OSError as error:
            raise CommandError(f"cannot read {options['file']}: {error.strerror}") from error
        except (Refusal, DatabaseError) as error:
            raise CommandError(str(error)) from error
        self.stdout.write(f"Restored the site as it was at {backup.contents['created_at'][:19]} UTC.")
        if lost:
            self.stdout.write("The backup was made under another secret key, so these must be set up again:")
            self.stdout.write("\n".join(f"  {item}" for item in lost))
        if not options["resume"]:
            self.stdout.write(_ON_HOLD)
