"""Releases: versions of a skill that have a semantic version as their name."""

from typing import TypedDict

from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.endpoint import PAGING, ZIP, Endpoint, documented
from apps.api.files import read_bundle
from apps.api.review.serializers import WaitingChange, waiting_change
from apps.api.serializers import OPTIONAL, Body, IntegerField, TextField, iso, matches, one_of
from apps.api.skills.views import download_response
from apps.authoring.actions import publish_release
from apps.authoring.actions.lifecycle import EffectTracker
from apps.authoring.outcomes import WriteResult
from apps.core.actor import Actor, Scope
from apps.core.errors import NotFound
from apps.publishing import actions
from apps.publishing.models import Release
from apps.publishing.pins import get_served, visible_releases
from apps.publishing.releases import STABLE, checked_label
from apps.publishing.selectors import get_skill_status
from apps.publishing.status import SkillStatus

_STATUS_HELP = "active, deprecated (yanked: served to exact pins only) or disabled (withdrawn)."


class LabelBody(Body):
    version = TextField(
        matches(r"\s*[0-9]+\.[0-9]+\.[0-9]+[0-9A-Za-z.+-]*\s*"), help_text="The release's name: a semantic version."
    )
    channel = TextField(default=STABLE)
    release_notes = TextField(default="")


class NewReleaseBody(LabelBody):
    content_version = IntegerField(**OPTIONAL, help_text="The number of the version to release. Absent: the latest.")


class PublishBody(LabelBody):
    bundle = serializers.FileField(allow_empty_file=True, help_text="A ZIP of one skill.")
    plugins = serializers.BooleanField(default=False, help_text="Take a ZIP with a plugin manifest whole.")
    status = TextField(one_of(Release.Status.values), default=Release.Status.ACTIVE.value, help_text=_STATUS_HELP)
    collection = TextField(default="", help_text="The home of a new skill. It is created if it does not exist.")


class StatusBody(Body):
    status = TextField(one_of(Release.Status.values), help_text=_STATUS_HELP)
    reason = TextField(default="", help_text="Needed to withdraw.")


class ReleaseItem(TypedDict):
    version: str
    checksumSha256: str
    status: str
    channel: str
    publishedAt: str
    releaseNotes: str | None
    digest: str


class ReleaseWithEffects(ReleaseItem):
    effects: list[str]


class PublishedRelease(ReleaseItem):
    skill: str
    storageKey: str
    outcome: str
    messages: list[str]


def release_item(actor: Actor, status: SkillStatus, release: Release) -> ReleaseItem:
    return ReleaseItem(
        version=release.name,
        checksumSha256=release.checksum,
        status=status.status_of(release).value,
        channel=release.channel,
        publishedAt=iso(release.created_at),
        releaseNotes=release.notes if release.notes and status.shows_text(actor, release.revision) else None,
        digest=release.revision_id,
    )


def published_release(actor: Actor, result: WriteResult) -> PublishedRelease:
    release, name = result.release, result.skill_status.skill.name
    assert release is not None
    return {
        "skill": name,
        **release_item(actor, result.skill_status, release),
        # Nothing is stored under it, but clients of this API read the field.
        "storageKey": f"skills/{name}/{release.name}.zip",
        "outcome": result.outcome,
        "messages": result.messages,
    }


class PublishView(Endpoint):
    parser_classes = (MultiPartParser,)

    @documented({200: PublishedRelease, 202: WaitingChange}, PublishBody)
    def post(self, request: Request) -> Response:
        """Propose a ZIP as a release. Once approved, it also goes live if it is the highest stable release."""
        self.actor.require(Scope.WRITE)  # The action checks this too, but only after the ZIP has been unpacked.
        fields = self.body(PublishBody)
        self.commit_so_far()
        result = publish_release(
            actor=self.actor,
            label=checked_label(fields["version"], fields["channel"], fields["release_notes"], fields["status"]),
            content=read_bundle(fields["bundle"], fields["plugins"]),
            collection_name=fields["collection"] or None,
        )
        if result.is_waiting:
            return Response(waiting_change(self.actor, result), status=202)
        return Response(published_release(self.actor, result))


class ReleaseListView(Endpoint):
    @documented({200: list[ReleaseItem]}, query=PAGING)
    def get(self, request: Request, slug: str) -> Response:
        """List a skill's releases, the last published first."""
        status, releases = visible_releases(self.actor, slug)
        return self.paginate_each(releases, lambda row: release_item(self.actor, status, row))

    @documented({201: ReleaseWithEffects}, NewReleaseBody)
    def post(self, request: Request, slug: str) -> Response:
        """Release a version, without review. The live version does not change."""
        fields, status = self.body(NewReleaseBody), get_skill_status(self.actor, slug)
        with EffectTracker(self.actor, slug).tracking() as tracker:
            release = actions.release_version(
                actor=self.actor,
                name=slug,
                version=status.published_number if fields["content_version"] is None else fields["content_version"],
                label=checked_label(fields["version"], fields["channel"], fields["release_notes"]),
            )
        item = release_item(self.actor, status, release)
        return Response({**item, "effects": tracker.effects.sentences}, status=201)


class ReleaseDetailView(Endpoint):
    @documented({200: ReleaseItem})
    def get(self, request: Request, slug: str, version: str) -> Response:
        """Get a release, by its name."""
        status, releases = visible_releases(self.actor, slug)
        for release in releases:
            if release.name == version:
                return Response(release_item(self.actor, status, release))
        raise NotFound(f"{status.skill.name} has no release {version[:100]}.", "VERSION_NOT_FOUND")

    @documented({200: ReleaseWithEffects}, StatusBody)
    def patch(self, request: Request, slug: str, version: str) -> Response:
        """Yank a release, withdraw its content, or make it active again."""
        fields = self.body(StatusBody)
        with EffectTracker(self.actor, slug).tracking() as tracker:
            release = actions.set_release_status(actor=self.actor, name=slug, release_name=version, **fields)
        item = release_item(self.actor, tracker.effects.after.skill_status, release)
        return Response({**item, "effects": tracker.effects.sentences})


class ReleaseDownloadView(Endpoint):
    @documented({200: ZIP})
    def get(self, request: Request, slug: str, version: str) -> HttpResponseBase:
        """Get a release as a ZIP, whose bytes never change. `version` is its name, a caret range or a channel."""
        return download_response(self.actor, get_served(self.actor, slug, version))
