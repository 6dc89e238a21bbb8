from apps.api.endpoint import Endpoint
from apps.api.views import accounts, invitations

ENDPOINTS: dict[str, type[Endpoint]] = {
    "me": accounts.WhoAmI,
    "users": accounts.Users,
    "users/<username>": accounts.OneUser,
    "invitations": invitations.Invitations,
    "invitations/<uuid:id>": invitations.OneInvitation,
    "groups": accounts.Groups,
    "groups/<name>": accounts.OneGroup,
    "groups/<name>/members/<username>": accounts.GroupMember,
    "tokens": accounts.Tokens,
    "tokens/<uuid:id>": accounts.OneToken,
}
