from apps.accounts.actions.groups import add_to_group, create_group, delete_group, remove_from_group
from apps.accounts.actions.tokens import create_token, revoke_token
from apps.accounts.actions.users import create_first_admin, create_user, set_password, update_user

__all__ = [
    "add_to_group",
    "create_first_admin",
    "create_group",
    "create_token",
    "create_user",
    "delete_group",
    "remove_from_group",
    "revoke_token",
    "set_password",
    "update_user",
]
