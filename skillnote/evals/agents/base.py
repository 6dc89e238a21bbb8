"""What an eval needs of an agent, and what it learns from one session."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from skillnote.client.agents import AGENTS
from skillnote.evals.agents.process import Finished, run_process
from skillnote.evals.agents.workspace import Workspace
from skillnote.evals.attempts import SkillUnderTest, Step
from skillnote.evals.errors import AgentError, NoAgent

# An agent needs these to reach its model, and to keep to the user's wishes about telemetry.
NETWORK_VARIABLES = ("*_PROXY", "SSL_CERT_*", "NODE_EXTRA_CA_CERTS", "DO_NOT_TRACK", "DISABLE_*")
_QUESTION_SECONDS = 60


@dataclass
class Session:
    steps: list[Step] = field(default_factory=list)  # A tool's step holds all that the tool returned.
    commands: list[str] = field(default_factory=list)  # Those that ran. One that the agent refused is not here.
    invoked: set[str] = field(default_factory=set)  # The skills that the agent loaded by name.
    answer: str | None = None
    turns: int = 0  # Replies of the model.
    tokens: int = 0
    fault: str = ""  # What went wrong between the agent and its model, unless it recovered.


class Agent(ABC):
    name: str  # A key of `AGENTS`.
    home: Path  # Where the user's settings and sign-in are.
    settings: dict[str, Any]  # Those of the user's settings that choose the model and reach it.
    variables: dict[str, str]  # Likewise, from the environment. The skill's code gets none of them.

    def __init__(self) -> None:
        known = AGENTS[self.name]
        self.title, self.skills_folder = known.title, known.project_folder
        program = shutil.which(known.program)
        if program is None:
            raise NoAgent(f"{self.title} is not installed: {known.program} is not on the PATH.")
        self.program = str(Path(program).absolute())

    @abstractmethod
    def environment(self, workspace: Workspace) -> dict[str, str]: ...

    @abstractmethod
    def require_sign_in(self, workspace: Workspace) -> None: ...

    @abstractmethod
    def prepare(self, workspace: Workspace, hidden: Sequence[Path]) -> list[str]:
        """Write the settings of one session, and return its command, which reads the prompt from standard input."""

    @abstractmethod
    def read_session(self, workspace: Workspace, prompt: str, output: str) -> Session:
        """Read what the command printed, even if it was ended early."""

    def install(self, workspace: Workspace, skill: SkillUnderTest) -> None:
        workspace.add_skill(f"{self.skills_folder}/{skill.name}", skill)

    def word_prompt(self, prompt: str, skill: SkillUnderTest | None) -> str:
        """Return the case's prompt as this agent must be given it."""
        return prompt

    def version(self, workspace: Workspace) -> str:
        asked = self.ask(workspace, "--version")
        if asked.exit_code != 0:
            raise AgentError(f"{self.title} does not start: {asked.last_words}")
        return " ".join(word for word in asked.output.split() if word[0].isdigit())

    def ask(self, workspace: Workspace, *arguments: str) -> Finished:
        command = [self.program, *arguments]
        return run_process(command, workspace.project, self.environment(workspace), _QUESTION_SECONDS)


def matching_variables(variables: Mapping[str, Any], patterns: Sequence[str]) -> dict[str, str]:
    """Case does not matter, as both `https_proxy` and `HTTPS_PROXY` are in use."""
    names = (name for name in variables if any(fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns))
    return {name: str(variables[name]) for name in names}


def json_lines(text: str) -> Iterator[dict[str, Any]]:
    """Skip what is not an object, such as the last line of a program that was ended."""
    for line in text.split("\n"):
        with suppress(ValueError):
            if isinstance(event := json.loads(line), dict):
                yield event
