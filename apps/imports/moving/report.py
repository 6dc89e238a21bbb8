from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Report:
    moved: Counter[str] = field(default_factory=Counter)
    changed: list[str] = field(default_factory=list)  # What arrived in another form.
    waiting: list[str] = field(default_factory=list)  # What arrived, and waits for a person.
    not_placed: list[str] = field(default_factory=list)

    def add(self, other: "Report") -> None:
        self.moved += other.moved
        self.changed += other.changed
        self.waiting += other.waiting
        self.not_placed += other.not_placed
