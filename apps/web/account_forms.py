from datetime import datetime, timedelta

from django import forms
from django.utils import timezone

from apps.access.audit import AuditFilter
from apps.core.actor import Scope


class Names(forms.MultipleChoiceField):
    """Ticked boxes whose values the action checks."""

    def valid_value(self, value: str) -> bool:
        return "\x00" not in value


class InvitationForm(forms.Form):
    email = forms.CharField(required=False)
    is_admin = forms.BooleanField(required=False)
    collection = forms.CharField(required=False)
    role = forms.CharField(required=False)
    self_approval = forms.NullBooleanField()


class PersonForm(forms.Form):
    is_active = forms.NullBooleanField()
    is_admin = forms.NullBooleanField()


class SignInRulesForm(forms.Form):
    open_sign_up = forms.BooleanField(required=False)
    require_second_factor = forms.BooleanField(required=False)


class EmailForm(forms.Form):
    email = forms.CharField(required=False)


class TokenForm(forms.Form):
    name = forms.CharField(required=False)
    scopes = forms.MultipleChoiceField(choices=[(scope.value, scope.value) for scope in Scope], required=False)
    collections = Names(required=False)
    days = forms.IntegerField(required=False, min_value=1, max_value=3660)

    def expires_at(self) -> datetime | None:
        days = self.cleaned_data["days"]
        return timezone.now() + timedelta(days=days) if days else None


class AuditForm(forms.Form):
    q = forms.CharField(required=False, max_length=200)
    actor = forms.CharField(required=False, max_length=150)
    kind = forms.CharField(required=False, max_length=64)
    collection = forms.CharField(required=False, max_length=128)
    since = forms.DateField(required=False)
    until = forms.DateField(required=False)

    def wanted(self) -> AuditFilter:
        fields = dict(self.cleaned_data)
        kind = fields.pop("kind")
        return AuditFilter(subject=fields.pop("q"), kinds=[kind] if kind else [], **fields)


class NoticesForm(forms.Form):
    like = forms.IntegerField(required=False, min_value=0, max_value=2**62)
    up_to = forms.IntegerField(required=False, min_value=0, max_value=2**62)


class MailedKindsForm(forms.Form):
    kinds = Names(required=False)


class WebhookForm(forms.Form):
    url = forms.CharField(required=False)
    format = forms.CharField(required=False)
    events = Names(required=False)
