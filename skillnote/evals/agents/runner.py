"""Runs one case once, in one arm, in a real agent."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillnote.evals.agents.base import Agent, Session
from skillnote.evals.agents.claude_code import ClaudeCode
from skillnote.evals.agents.codex import Codex
from skillnote.evals.agents.marking import Marker, shortened
from skillnote.evals.agents.process import Finished, run_process
from skillnote.evals.agents.sandbox import hidden_paths, require_sandbox
from skillnote.evals.agents.workspace import Workspace, new_workspace
from skillnote.evals.attempts import Attempt, SkillUnderTest, mark_choice
from skillnote.evals.errors import AgentError
from skillnote.evals.matching import Matcher
from skillnote.evals.model import Model
from skillnote.evals.suite import Case, Probe

EVAL_AGENTS = {agent.name: agent for agent in (ClaudeCode, Codex)}
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET")


@dataclass
class AgentAttempt(Attempt):
    turns: int = 0
    seconds: float = 0


def check_agent(agent: Agent) -> str:
    """Return the agent's version. Raise AgentError unless it is signed in and can have a sandbox."""
    with new_workspace() as workspace:
        require_sandbox(workspace)
        version = agent.version(workspace)
        agent.require_sign_in(workspace)
    return version


@dataclass(frozen=True)
class AgentRunner:
    agent: Agent
    version: str
    seconds: int  # For one session, or one script.
    private: Sequence[Path]  # What the skill's code must not read.
    neighbours: Mapping[str, str]  # Descriptions by name.
    matcher: Matcher
    judge: Model | None

    @property
    def identity(self) -> str:
        """Return all that can change a result, besides the skill and the case. A renewed key cannot."""
        variables = {name: value for name, value in self.agent.variables.items() if not _SECRET_NAME.search(name)}
        judge = self.judge and self.judge.config.identity
        parts = (self.agent.name, self.version, self.agent.settings, variables, self.seconds, self.neighbours, judge)
        return json.dumps(parts, sort_keys=True)

    def attempt(self, case: Case, skill: SkillUnderTest | None, log: Path) -> AgentAttempt:
        """What the agent printed goes to `log`, even if the attempt ends in an error."""
        if isinstance(case, Probe) and not (skill or case.assertions):  # There is nothing to choose, or to answer.
            return AgentAttempt(marks=mark_choice(case, False, ()))
        with new_workspace() as workspace:
            self._fill(workspace, case, skill)
            hidden = hidden_paths([*self.private, self.agent.home], workspace)
            command = self.agent.prepare(workspace, hidden)
            prompt = self.agent.word_prompt(_prompt(case), skill)
            ran = run_process(command, workspace.project, self.agent.environment(workspace), self.seconds, prompt)
            log.write_text(ran.output + ran.errors, "utf-8")
            session = self.agent.read_session(workspace, prompt, ran.output)
            if fault := self._fault(session, ran):
                raise AgentError(f"{case.label} has no result, as {self.agent.title} failed: {fault[:500]} (see {log})")
            marks = Marker(case, skill, session, workspace, hidden, self.seconds, self.matcher, self.judge).marks()
        return AgentAttempt(shortened(session.steps), marks, session.tokens, session.turns, round(ran.seconds, 2))

    def _fill(self, workspace: Workspace, case: Case, skill: SkillUnderTest | None) -> None:
        workspace.add_inputs(case.inputs)
        if skill:
            self.agent.install(workspace, skill)
        if isinstance(case, Probe):
            for name, description in self.neighbours.items():
                workspace.add_neighbour(self.agent.skills_folder, name, description)

    def _fault(self, session: Session, ran: Finished) -> str:
        """A session that ran out of time is the skill's failure only if the model was answering."""
        if session.fault or session.answer is not None:
            return session.fault
        if ran.exit_code is not None:
            return ran.last_words or f"it exited with {ran.exit_code}"
        return "" if session.steps or session.commands else f"its model gave no reply in {self.seconds} seconds"


def _prompt(case: Case) -> str:
    listed = "".join(f"\n{file.path}" for file in case.inputs)
    return f"{case.prompt}\n\nMy files:{listed}" if listed else case.prompt
