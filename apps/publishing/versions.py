"""Adding a version. Only going live and rolling back may import this."""

from apps.access.actions.consent import note_content_entering
from apps.access.models import Collection
from apps.publishing.models import Publication, Version
from apps.publishing.selectors import refuse_withdrawn
from apps.publishing.standing import Standing
from apps.versioning.names import take_name


def add_version(standing: Standing, version: Version, collections: list[Collection]) -> Version:
    """Number `version` and make it the latest. The skill must be locked."""
    refuse_withdrawn(version.revision_id)
    take_name(standing.skill, version.revision.name)
    version.skill, version.number = standing.skill, standing.number + 1
    version.admitted_to = [collection.pk for collection in collections]
    version.save()
    note_content_entering(collections)
    if standing.publication is None:
        Publication.objects.create(skill=standing.skill, version=version)
    else:
        standing.publication.version, standing.publication.archived_at = version, None
        standing.publication.save(update_fields=["version", "archived_at"])
    return version
