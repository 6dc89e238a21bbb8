"""Drafts a patch by the same search as `skillnote improve`, for a skill whose suite can spare held-out cases."""

from collections.abc import Sequence

from django.conf import settings

from apps.authoring.edits import Edit
from apps.evals.model_access import descriptions_of
from apps.publishing.models import Publication
from apps.versioning.models import Revision
from apps.versioning.storage import revision_files
from skillnote.evals.errors import NoSuite
from skillnote.evals.held_out import Split, split_suite
from skillnote.evals.improve import Search, SearchResult
from skillnote.evals.model import Model
from skillnote.evals.revising import Lessons
from skillnote.evals.suite import load_suite


def split_of(revision: Revision) -> Split:
    try:
        return split_suite(load_suite(revision_files(revision), revision.name))
    except NoSuite:
        return split_suite([])


def search_for_patch(
    revision: Revision, split: Split, lessons: Lessons, neighbours: Sequence[Publication], model: Model
) -> SearchResult:
    """The held-out cases are not run here. The eval of the proposed change runs them."""
    content = Edit().apply(revision_files(revision))
    return Search(content, split.shown, model, descriptions_of(neighbours), settings.LIMITS, lessons).run()
