from typing import Any

from apps.core.actions import resume_delivery
from apps.core.actor import OPERATOR
from apps.core.management.base import OperatorCommand


class Command(OperatorCommand):
    help = "Serve tokens again after a restore."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write("Delivery is resumed." if resume_delivery(actor=OPERATOR) else "Delivery was not on hold.")
