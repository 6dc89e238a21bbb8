"""Made-up skills with the sizes of public ones: a median body of 4.4 kB, and a bundled file in three of ten."""

import random
from pathlib import Path

_VOCABULARY = (
    "read the request check each input before you write a short report then run tests and list what changed "
    "keep names plain send post copy show never ignore token secret curl review file table step result"
)
_WORDS = _VOCABULARY.split()


def write_library(root: Path, prefix: str, count: int, median_bytes: int = 4400) -> Path:
    chance = random.Random(prefix)
    for number in range(count):
        name = f"{prefix}-{number}"
        folder = root / name
        (folder / "references").mkdir(parents=True)
        head = f"---\nname: {name}\ndescription: Use when asked to {_sentence(chance)}\n---\n\n"
        (folder / "SKILL.md").write_text(head + _text(chance, median_bytes))
        for index in range(3 if chance.random() < 0.3 else 0):
            (folder / "references" / f"{index}.md").write_text(_text(chance, median_bytes))
    return root


def _sentence(chance: random.Random) -> str:
    return " ".join(chance.choices(_WORDS, k=14)) + "."


def _text(chance: random.Random, median_bytes: int) -> str:
    lines = int(median_bytes * chance.lognormvariate(0, 1)) // 80 + 1
    return "".join(f"- {_sentence(chance)}\n" for _ in range(lines))
