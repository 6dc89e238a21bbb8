import pytest

from tests.cast import ok, refusal
from tests.model_server import PROVIDERS
from tests.server.evals.calls import case, push, suite, work

SUITE = suite(case("alpha"), case("beta", prompt="And then?"))


def publish(team, says="alpha beta", evals=SUITE, **options):
    change = push(team.editor, says, evals, **options)
    work()
    assert ok(team.reviewer.approve(change))["state"] == "approved"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_worse_candidate_is_stopped_however_it_edits_the_suite(gated, model, settings, provider):
    settings.MODEL = model.config(provider, EVAL_REPEATS=1)
    publish(gated)
    weakened = suite(case("alpha"))
    padded = suite(case("alpha"), case("beta", prompt="And then?"), *(case("gamma", prompt=p) for p in "123"))
    for evals in (SUITE, weakened, padded, None):
        change = push(gated.editor, "alpha gamma", evals)
        assert refusal(gated.reviewer.approve(change)) == (409, "EVAL_PENDING")
        work()
        assert refusal(gated.reviewer.approve(change)) == (409, "EVAL_REGRESSION")
    assert gated.reader.synced() == {"notes": 1}
    publish(gated, "alpha beta gamma", padded)
    assert gated.reader.synced() == {"notes": 2}
