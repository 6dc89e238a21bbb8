"""The reasons why an eval has no result. None of them ever counts as a pass or as a score."""

from skillnote.format.errors import printable


class EvalError(Exception):
    code = "EVAL_FAILED"

    def __init__(self, message: str) -> None:
        self.message = printable(message)
        super().__init__(self.message)


class SuiteError(EvalError):
    code = "SUITE_INVALID"


class NoSuite(SuiteError):
    code = "NO_SUITE"


class NeedsAgent(SuiteError):
    """Every case looks at what a real agent did, and this run has only a model."""

    code = "NEEDS_AGENT"


class SuiteTooSlow(SuiteError):
    """Checking the suite would take more processor time than it was given."""


class Undecided(EvalError):
    """An assertion ran out of time, or could not be applied."""

    code = "ASSERTION_UNDECIDED"


class AgentError(EvalError):
    """The agent could not start, or could not reach its model."""

    code = "AGENT_FAILED"


class NoAgent(AgentError):
    """The agent or its sandbox is not installed."""

    code = "NO_AGENT"


class SignedOut(AgentError):
    code = "AGENT_SIGNED_OUT"


class ModelError(EvalError):
    """The provider refused the request, and would refuse it again."""

    code = "MODEL_REFUSED"


class NoModel(ModelError):
    code = "NO_MODEL"


class NotAllowed(ModelError):
    code = "MODEL_NOT_ALLOWED"


class Outage(ModelError):
    code = "MODEL_UNAVAILABLE"


class Malformed(ModelError):
    code = "MODEL_MALFORMED"


class CutOff(ModelError):
    """The reply reached the limit on its tokens."""

    code = "MODEL_CUT_OFF"


class Filtered(ModelError):
    """The model declined, or the provider withheld the request or the reply."""

    code = "MODEL_FILTERED"


class OverBudget(ModelError):
    code = "OVER_BUDGET"


class RunBudgetSpent(OverBudget):
    """Unlike the day's budget, this one is no larger tomorrow."""
