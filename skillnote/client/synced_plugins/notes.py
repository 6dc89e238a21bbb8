"""What a sync has to say about the things that it derives from plugins."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from skillnote.client.console import CommandError
from skillnote.format.errors import FormatError


@dataclass
class Notes:
    warnings: list[str] = field(default_factory=list)
    failures: int = 0  # This many of the warnings are of something that the next sync must try again.

    @contextmanager
    def attempt(self, failure: str) -> Iterator[None]:
        """Note an error instead of raising it, so that it holds up no other plugin's withdrawal."""
        try:
            yield
        except (CommandError, FormatError, OSError) as error:
            self.warnings.append(f"{failure}: {error}")
            self.failures += 1
