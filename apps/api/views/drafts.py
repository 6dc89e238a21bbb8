import base64
from typing import TypedDict
from uuid import UUID

from rest_framework.request import Request
from rest_framework.response import Response

from apps.api.edit_fields import Files
from apps.api.endpoint import PAGING, Endpoint, documented
from apps.api.parsing import OPTIONAL, Body, Text, Whole
from apps.api.replies import WRITE_REPLIES, reply_to_write
from apps.api.shapes.times import iso
from apps.authoring import actions
from apps.authoring.edits import FileEdit
from apps.authoring.models import Draft
from apps.authoring.selectors import draft_files, drafts, get_draft
from apps.authoring.workspace import home_name_of
from apps.versioning.lines import text_of


class NewDraftBody(Body):
    skill = Text(**OPTIONAL, help_text="The skill to edit.")
    collection = Text(**OPTIONAL, help_text="Or the home of a new one.")
    files = Files(**OPTIONAL)


class SaveDraftBody(Body):
    files = Files(default=dict)
    sequence = Whole(**OPTIONAL, help_text="Refuse with 409 unless this is still the draft's sequence.")
    base_version = Whole(**OPTIONAL, help_text="After resolving a conflict: the version that it was with.")


class NoteBody(Body):
    note = Text(default="")


class DraftItem(TypedDict):
    id: str
    skill: str | None
    change: str | None
    collection: str | None
    base_version: int
    sequence: int
    updated_at: str


class DraftFileItem(TypedDict):
    content: str | None
    content_base64: str | None
    executable: bool | None


class DraftDetail(DraftItem):
    files: dict[str, DraftFileItem | None]


def _item(draft: Draft) -> DraftItem:
    return DraftItem(
        id=str(draft.pk),
        skill=draft.skill.name if draft.skill else None,
        change=str(draft.change_id) if draft.change_id else None,
        collection=home_name_of(draft) or None,
        base_version=draft.base_version,
        sequence=draft.sequence,
        updated_at=iso(draft.updated_at),
    )


def _file(edit: FileEdit) -> DraftFileItem:
    text = text_of(edit.content) if edit.content else None
    encoded = base64.b64encode(edit.content.read()).decode() if edit.content and text is None else None
    return DraftFileItem(content=text, content_base64=encoded, executable=edit.executable)


class Drafts(Endpoint):
    @documented({200: list[DraftItem]}, query=PAGING)
    def get(self, request: Request) -> Response:
        """List your drafts, the last saved first."""
        return self.page(drafts(self.actor), lambda rows: [_item(draft) for draft in rows])

    @documented({201: DraftItem}, NewDraftBody)
    def post(self, request: Request) -> Response:
        """Start a draft. Nobody else sees it."""
        fields = self.body(NewDraftBody)
        draft = actions.create_draft(
            actor=self.actor, skill_name=fields["skill"], collection_name=fields["collection"], files=fields["files"]
        )
        return Response(_item(draft), status=201)


class OneDraft(Endpoint):
    @documented({200: DraftDetail})
    def get(self, request: Request, id: UUID) -> Response:
        """Get a draft, with the files that it lays over its base."""
        draft = get_draft(self.actor, id)
        files = {path: _file(edit) if edit else None for path, edit in draft_files(self.actor, draft).items()}
        return Response({**_item(draft), "files": files})

    @documented({200: DraftItem}, SaveDraftBody)
    def patch(self, request: Request, id: UUID) -> Response:
        """Save files, valid or not, into a draft."""
        return Response(_item(actions.save_draft(actor=self.actor, draft_id=id, **self.body(SaveDraftBody))))

    @documented({204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """Discard a draft."""
        actions.discard_draft(actor=self.actor, draft_id=id)
        return Response(status=204)


class ProposeDraft(Endpoint):
    @documented(WRITE_REPLIES, NoteBody)
    def post(self, request: Request, id: UUID) -> Response:
        """Propose a draft, merged with what went live meanwhile. It is kept if that is refused."""
        return reply_to_write(self.actor, actions.propose_draft(actor=self.actor, draft_id=id, **self.body(NoteBody)))
