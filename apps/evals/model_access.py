"""The server's only way to the model. It sends only what collections allow, and only within the day's budget."""

from collections.abc import Callable, Iterable

from django.conf import settings
from django.db.models import F, Q, QuerySet

from apps.access.models import Collection
from apps.access.selectors import Selection
from apps.core.actor import OPERATOR, SYSTEM
from apps.core.errors import Conflict
from apps.core.selectors import site_is_on_hold
from apps.evals.models import DailyUse
from apps.feedback.selectors.filters import today
from apps.publishing.models import Publication
from apps.publishing.selectors import deliverable
from apps.versioning.models import Skill
from skillnote.evals.config import NO_MODEL
from skillnote.evals.errors import NoModel, NotAllowed, Outage, OverBudget
from skillnote.evals.model import Allowance, Model

MAX_NEIGHBOURS = 100
NOT_OPTED_IN = "The owner of the skill's home collection has not allowed its content to be sent to a model."


def model_refusal(home: Collection) -> Conflict | None:
    """Return why the skills of `home` may not be sent to the model, or None if they may."""
    if settings.MODEL is None:
        return Conflict(NO_MODEL, "NO_MODEL")
    return None if home.sends_to_model else Conflict(NOT_OPTED_IN, "MODEL_NOT_ALLOWED")


def collections_allowing_model() -> QuerySet[Collection]:
    """Return the collections for which `Collection.sends_to_model` is true."""
    return Collection.objects.filter(Q(allow_model=True) | Q(require_eval=True), deleted_at=None)


def neighbours_of(skill: Skill) -> QuerySet[Publication]:
    """Return the other skills that the skill's home delivers. A linked skill's own home must allow the model too."""
    served = deliverable(OPERATOR, Selection({skill.home_id: skill.home.name}))
    beside = served.filter(skill__home__in=collections_allowing_model()).exclude(skill=skill)
    return beside.select_related("skill__home")[:MAX_NEIGHBOURS]


def descriptions_of(neighbours: Iterable[Publication]) -> dict[str, str]:
    return {neighbour.skill.name: neighbour.version.revision.description for neighbour in neighbours}


def open_model(homes: Iterable[Collection], before_request: Callable[[], None] = lambda: None) -> Model:
    """Return the model, to use in a `with` block outside any transaction.

    `homes` are the home collections of all the content that will be sent. Each request first checks that they still
    allow it, and calls `before_request`, which may raise.
    """
    if settings.MODEL is None:
        raise NoModel(NO_MODEL)
    return Model(settings.MODEL, _SharedAllowance({home.pk for home in homes}, before_request))


class _SharedAllowance(Allowance):
    def __init__(self, home_ids: set[int], before_request: Callable[[], None]) -> None:
        self._home_ids, self._before_request, self._day = home_ids, before_request, today()

    def reserve(self, tokens: int) -> None:
        assert settings.MODEL
        if site_is_on_hold(SYSTEM):
            raise Outage("Nothing is sent to the model until an admin resumes delivery after the restore.")
        self._before_request()
        if collections_allowing_model().filter(pk__in=self._home_ids).count() < len(self._home_ids):
            raise NotAllowed(NOT_OPTED_IN)
        self._day, budget = today(), settings.MODEL.day_tokens
        DailyUse.objects.bulk_create([DailyUse(self._day)], ignore_conflicts=True)
        if not DailyUse.objects.filter(day=self._day, tokens__lte=budget - tokens).update(tokens=F("tokens") + tokens):
            raise OverBudget(f"Today's budget of {budget:,} tokens is spent (SKILLNOTE_MODEL_DAY_TOKENS).")

    def record_use(self, reserved: int, used: int) -> None:
        DailyUse.objects.filter(day=self._day).update(tokens=F("tokens") - reserved + used)
