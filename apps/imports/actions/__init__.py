from apps.imports.actions.imports import (
    apply_inspection,
    check_target,
    inspect_source,
    inspect_with_plugins,
    start_import,
    start_inspection,
)
from apps.imports.actions.sources import cancel_refresh, delete_source, dismiss_skill, start_refresh, update_source

__all__ = [
    "apply_inspection",
    "cancel_refresh",
    "check_target",
    "delete_source",
    "dismiss_skill",
    "inspect_source",
    "inspect_with_plugins",
    "start_import",
    "start_inspection",
    "start_refresh",
    "update_source",
]
