"""The three skills in `skills/`, each with its suite and the changes that are tried on it."""

import json
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillnote.evals.attempts import SkillUnderTest
from skillnote.evals.suite import SUITE_PATH
from skillnote.format.paths import SKILL_MD
from skillnote.format.tree import File


@dataclass(frozen=True)
class Sample:
    skill: SkillUnderTest
    drops: dict[str, SkillUnderTest]  # Each lacks one of the skill's three rules.
    rewords: dict[str, SkillUnderTest]  # Each has all three, in other words or in another order.
    weakened: SkillUnderTest  # It lacks two.


def load_samples() -> list[Sample]:
    return [load_sample(path) for path in sorted(Path(__file__).with_name("skills").glob("*.toml"))]


def load_sample(path: Path) -> Sample:
    written = tomllib.loads(path.read_text())
    name, description = path.stem, written["description"]
    suite = File.from_bytes(SUITE_PATH, json.dumps([_case(written, row) for row in written["cases"]]).encode())

    def with_body(body: str) -> SkillUnderTest:
        text = f"---\nname: {name}\ndescription: {description}\n---\n{body}"
        return SkillUnderTest(name, description, [File.from_bytes(SKILL_MD, text.encode()), suite])

    return Sample(
        skill=with_body(written["body"]),
        drops={rule: with_body(body) for rule, body in written["drops"].items()},
        rewords={how: with_body(body) for how, body in written["rewords"].items()},
        weakened=with_body(written["weakened"]),
    )


def _case(written: dict[str, Any], row: list[Any]) -> dict[str, Any]:
    fields = dict(zip(written["fields"], row, strict=True))
    assertions = [{**check, "value": check["value"].format(**fields)} for check in written["assertions"]]
    return {"prompt": written["prompt"].format(**fields), "assertions": assertions}
