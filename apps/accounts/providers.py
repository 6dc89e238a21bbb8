"""What a sign-in provider says about a person, in our terms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from allauth.core import context
from allauth.socialaccount.adapter import get_adapter

from apps.core.errors import Forbidden


@dataclass(frozen=True)
class Identity:
    provider: str
    uid: str
    name: str  # A suggestion. It never finds an account.
    email: str  # Blank unless the provider has verified it.
    groups: frozenset[str]  # Ours, after mapping.
    may_sign_up: bool


def providers() -> dict[str, Any]:
    """allauth's objects for those that are set up, under the keys `oidc` and `github`."""
    return {provider.sub_id: provider for provider in get_adapter().list_providers(context.request)}


def identity_of(login: Any) -> Identity:
    rules = login.provider.app.settings
    if login.account.provider == "github":
        theirs = {name.lower() for name in _github_groups(login)} if "read:org" in rules["scope"] else set()
    else:
        theirs = _oidc_groups(login.account.extra_data, rules["groups_claim"])

    def holds(group: str) -> bool:
        return (group.lower() if login.account.provider == "github" else group) in theirs

    verified = sorted((address for address in login.email_addresses if address.verified), key=lambda a: not a.primary)
    email = verified[0].email if verified else ""
    return Identity(
        provider=login.account.provider,
        uid=login.account.uid,
        name=login.user.username or email.partition("@")[0],
        email=email,
        groups=frozenset(ours for group, ours in rules["groups"] if holds(group)),
        may_sign_up=any(group == "*" or holds(group) for group in rules["sign_up"]),
    )


def _oidc_groups(data: Mapping[str, Any], claim: str) -> set[str]:
    """Providers differ on where they put the claim, and many leave it out for someone with no groups."""
    sources = [data[source] for source in ("userinfo", "id_token") if source in data]
    if len({str(claims.get("sub")) for claims in sources}) > 1:
        raise Forbidden("The provider named two different people in one sign-in.")
    values = [_claimed(claims, claim) for claims in sources]
    return {str(name) for value in values if value for name in (value if isinstance(value, list) else [value])}


def _claimed(claims: Any, path: str) -> Any:
    if not isinstance(claims, dict):
        return None
    outer, dot, inner = path.partition(".")
    return claims[path] if path in claims else _claimed(claims.get(outer), inner) if dot else None


def _github_groups(login: Any) -> Iterator[str]:
    """Organisations as ORG, and their teams as ORG/TEAM."""
    yield from (organisation["login"] for organisation in _github_list(login, "orgs"))
    yield from (f"{team['organization']['login']}/{team['slug']}" for team in _github_list(login, "teams"))


def _github_list(login: Any, what: str) -> Iterator[Any]:
    url = f"{login.provider.oauth2_adapter_class.profile_url}/{what}?per_page=100"
    with get_adapter().get_requests_session() as session:
        while url:
            response = session.get(url, headers={"Authorization": f"Bearer {login.token.token}"})
            response.raise_for_status()
            yield from response.json()
            url = response.links.get("next", {}).get("url")
