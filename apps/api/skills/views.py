"""Skills: reading, editing, moving and linking them, their versions, and withdrawal."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from django.http import HttpResponseBase
from django.urls import reverse
from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.compression import json_response
from apps.api.endpoint import FILE, PAGING, ZIP, Endpoint, documented
from apps.api.files import archive_response, file_response
from apps.api.json import OrjsonRenderer
from apps.api.review.serializers import WaitingChange
from apps.api.serializers import ReasonBody, build_edit
from apps.api.skills import serializers
from apps.api.skills.detail import deliver_detail
from apps.authoring import actions
from apps.authoring.actions.lifecycle import EffectTracker
from apps.authoring.outcomes import Outcome, WriteResult
from apps.core.actor import Actor
from apps.core.errors import Invalid
from apps.publishing.actions import reinstate, roll_back, unarchive_skill, withdraw
from apps.publishing.cache.listing import LiveSkill, LiveSkillList
from apps.publishing.cache.selections import select_for_listing
from apps.publishing.pins import BY_DIGEST, ServedRevision, announce_delivery, get_live, get_served
from apps.publishing.selectors import get_deliverable, get_skill_status, history
from apps.publishing.served import ServedSkill
from apps.publishing.status import SkillStatus
from apps.versioning.plugin_skills import split_typed_name
from apps.versioning.storage import get_revision_file, revision_files
from skillnote.format.paths import repair_name

COLLECTIONS_QUERY = {
    "collections": 'Names, separated by commas. Absent or "*": your grants, the defaults and the required ones. '
    '"@required": only the required ones.'
}


class SkillListView(Endpoint):
    @documented(
        {200: list[serializers.SkillItem]},
        query={**COLLECTIONS_QUERY, "include": "`content` adds content_md.", **PAGING},
    )
    def get(self, request: Request) -> HttpResponseBase:
        """List the live skills, by name."""
        served = LiveSkillList(self.actor, select_for_listing(self.actor, self.list_param("collections")))
        page = self.paginate(served, self._items)
        headers = {name: page[name] for name in ("X-Total-Count", "Link")}
        return json_response(request, OrjsonRenderer().render(page.data), headers)

    def _items(self, rows: list[LiveSkill]) -> list[serializers.SkillItem]:
        if with_content := "content" in self.list_param("include"):
            announce_delivery(self.actor, {row.pk: row.number for row in rows})
        return serializers.skill_items(self.actor, rows, with_content)

    @documented({201: serializers.SkillAfterWrite, 202: WaitingChange}, serializers.NewSkillBody)
    def post(self, request: Request) -> Response:
        """Propose a new skill."""
        fields = self.body(serializers.NewSkillBody)
        self.commit_if_large()
        name, slug = fields["name"], fields["slug"]
        if slug and repair_name(name or "") != slug:
            name = slug
        if name is None and not fields["files"]:
            raise Invalid("name: This field is required.")
        content = replace(build_edit(fields), name=name).apply()
        result = actions.propose_skill(
            actor=self.actor, content=content, collections=fields["collections"], note=fields["note"] or ""
        )
        if fields["name"] and name != fields["name"]:
            result.messages.append(f"a skill has one name, so it takes its slug, {content.name}")
        return serializers.write_response(self.actor, result, 201)


class SkillDetailView(Endpoint):
    @documented({200: serializers.SkillDetail})
    def get(self, request: Request, slug: str) -> Response:
        """Get a live skill or plugin, by its name or an old one. A plugin's skill is PLUGIN:SKILL."""
        return Response(deliver_detail(self.actor, slug))

    @documented(serializers.WRITE_REPLIES, serializers.SkillEditBody)
    def patch(self, request: Request, slug: str) -> Response:
        """Propose an edit. Only the fields that are sent are applied; a new name renames the skill."""
        fields = self.body(serializers.SkillEditBody)
        self.commit_if_large()
        result = actions.propose_edit(
            actor=self.actor,
            name=slug,
            edit=build_edit(fields),
            base_version=fields["base_version"],
            collections=fields["collections"],
            note=fields["note"] or "",
        )
        return serializers.write_response(self.actor, result)

    @documented({204: None, 202: WaitingChange})
    def delete(self, request: Request, slug: str) -> Response:
        """Archive a skill. If you lack the right to, this proposes it instead."""
        return serializers.write_response(self.actor, actions.archive_skill(actor=self.actor, name=slug), 204)


class SkillFileView(Endpoint):
    @documented({200: FILE})
    def get(self, request: Request, slug: str, path: str) -> HttpResponseBase:
        """Get the raw bytes of a live file."""
        name, name_in_plugin = split_typed_name(slug)
        served = ServedSkill.of(get_deliverable(self.actor, name)).named(name_in_plugin)
        return file_response(get_revision_file(served.revision, served.path_in_revision(path)))


class SkillDownloadView(Endpoint):
    @documented({200: ZIP})
    def get(self, request: Request, slug: str) -> HttpResponseBase:
        """Get the whole live folder as a ZIP, whose bytes are the same for as long as its digest is."""
        return download_response(self.actor, get_live(self.actor, slug))


class RevisionDownloadView(Endpoint):
    @documented({200: ZIP})
    def get(self, request: Request, slug: str, digest: str) -> HttpResponseBase:
        """Get an entry of the manifest as a ZIP. The skill may be given by its id."""
        return download_response(self.actor, get_served(self.actor, slug, BY_DIGEST + digest))


class SkillMoveView(Endpoint):
    @documented(serializers.REPLIES_WITH_EFFECTS, serializers.MoveBody)
    def post(self, request: Request, slug: str) -> Response:
        """Move a skill to another collection."""
        fields = self.body(serializers.MoveBody)
        with EffectTracker(self.actor, slug).tracking() as tracker:
            result = actions.move_skill(
                actor=self.actor, name=slug, collection_name=fields["collection"], note=fields["note"]
            )
        return serializers.write_response_with_effects(self.actor, result, tracker.effects)


class SkillLinkView(Endpoint):
    @documented(serializers.REPLIES_WITH_EFFECTS)
    def put(self, request: Request, slug: str, name: str) -> Response:
        """Let another collection's readers receive a skill."""
        with EffectTracker(self.actor, slug).tracking() as tracker:
            result = actions.link_skill(actor=self.actor, name=slug, collection_name=name)
        return serializers.write_response_with_effects(self.actor, result, tracker.effects)

    @documented({204: None, 202: WaitingChange})
    def delete(self, request: Request, slug: str, name: str) -> Response:
        """Remove a link."""
        result = actions.unlink_skill(actor=self.actor, name=slug, collection_name=name)
        return serializers.write_response(self.actor, result, 204)


class VersionListView(Endpoint):
    @documented({200: list[serializers.VersionItem]}, query=PAGING)
    def get(self, request: Request, slug: str) -> Response:
        """List a skill's versions, highest first."""
        status = get_skill_status(self.actor, slug)
        versions = history(self.actor, status)
        return self.paginate(versions, lambda rows: serializers.version_items(self.actor, status, rows))


class RestoreVersionView(Endpoint):
    @documented(serializers.REPLIES_WITH_EFFECTS)
    def post(self, request: Request, slug: str, number: str) -> Response:
        """Propose an earlier version's files again."""
        tracker = EffectTracker(self.actor, slug)
        result = actions.restore_version(actor=self.actor, name=slug, version=number, check_under_lock=tracker.start)
        tracker.finish()
        return serializers.write_response_with_effects(self.actor, result, tracker.effects)


class RollBackView(Endpoint):
    @documented({200: serializers.SkillWithEffects}, ReasonBody)
    def post(self, request: Request, slug: str, number: str) -> Response:
        """Roll back to an earlier version, without review. It gets a new number, and yanks the releases left behind."""
        fields = self.body(ReasonBody)
        with EffectTracker(self.actor, slug).tracking() as tracker:
            status, changed = roll_back(actor=self.actor, name=slug, version=number, **fields)
        result = WriteResult(Outcome.LIVE if changed else Outcome.UNCHANGED, status)
        return serializers.write_response_with_effects(self.actor, result, tracker.effects)


class WithdrawView(Endpoint):
    @documented({200: serializers.WithdrawnStatus}, serializers.WithdrawBody)
    def post(self, request: Request, slug: str) -> Response:
        """Stop serving a skill, or one version's content, at once."""
        fields = self.body(serializers.WithdrawBody)
        response = status_after(withdraw, self.actor, slug, **fields)
        query = {"version": fields["version"]} if fields["version"] else None
        response.data["exposure"] = reverse("api:Exposure", args=[response.data["name"]], query=query)
        return response


class ReinstateView(Endpoint):
    @documented({200: serializers.StatusWithEffects}, serializers.ReinstateBody)
    def post(self, request: Request, slug: str) -> Response:
        """Undo a withdrawal."""
        return status_after(reinstate, self.actor, slug, **self.body(serializers.ReinstateBody))


class UnarchiveView(Endpoint):
    @documented({200: serializers.StatusWithEffects})
    def post(self, request: Request, slug: str) -> Response:
        """Serve an archived skill again."""
        return status_after(unarchive_skill, self.actor, slug)


def download_response(actor: Actor, served: ServedRevision) -> HttpResponseBase:
    name, release = served.revision.name, served.release
    response = archive_response(revision_files(served.revision), f"{name}-{release.name if release else 'current'}.zip")
    response["X-Skill-Name"] = name
    response["X-Skill-Version"] = release.name if release else f"current-{served.version or 0}"
    response["X-Skill-Digest"] = served.revision.digest
    announce_delivery(actor, {served.skill.pk: served.version})
    return response


def status_after(action: Callable[..., SkillStatus], actor: Actor, name: str, **fields: Any) -> Response:
    """Run a lifecycle action, and respond with the skill's status and the action's effects."""
    with EffectTracker(actor, name).tracking() as tracker:
        status = action(actor=actor, name=name, **fields)
    return Response({**serializers.status_item(status), "effects": tracker.effects.sentences})
