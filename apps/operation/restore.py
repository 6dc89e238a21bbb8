"""From a backup to a working site, on either database."""

from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from apps.accounts.models import User
from apps.core.actions import accept_secret_key, key_fingerprint
from apps.core.actor import Actor
from apps.core.errors import Conflict, Invalid
from apps.core.events import record, recorded
from apps.core.models import Ledger, new_epoch
from apps.operation.backup import Backup
from apps.operation.secrets import lost_secrets
from apps.operation.tables import tables_of, write_rows


def restore_backup(*, actor: Actor, backup: Backup, resume: bool) -> list[str]:
    """Fill an empty database, and give the encrypted items that were lost for want of the backup's secret key."""
    actor.require_site_admin()
    applied = [(app, name) for app, name in backup.contents["migrations"]]
    if not set(applied) <= MigrationLoader(None).graph.nodes.keys():
        raise backup.too_new()
    _clear_unused_database()
    try:
        _load(backup, applied)
    except DatabaseError as error:
        raise Invalid(f"The database refused the backup, and holds none of it: {error}") from error
    call_command("migrate", interactive=False, verbosity=0)
    with recorded():
        if Ledger.objects.get().key_fingerprint != key_fingerprint():
            accept_secret_key(actor=actor)
        Ledger.objects.update(is_on_hold=not resume)
        record(actor, "site.restored", "backup", made_at=backup.contents["created_at"], on_hold=not resume)
    return lost_secrets(actor)


def _clear_unused_database() -> None:
    """A site that was only ever started has tables, and they may be newer than the backup's."""
    present = set(connection.introspection.table_names())
    if User._meta.db_table in present and User.objects.exists():
        raise Conflict("The database holds data. Restore into an empty one, or into a new SKILLNOTE_DATA_DIR.")
    ours = {model._meta.db_table for model in apps.get_models(include_auto_created=True)}
    ours.add(MigrationRecorder.Migration._meta.db_table)
    if others := present - ours:
        raise Conflict(f"The database holds a table that is not SkillNote's: {min(others)}. Restore into an empty one.")
    with connection.schema_editor() as editor:
        for table in present:
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(table)})


def _load(backup: Backup, applied: list[tuple[str, str]]) -> None:
    """Into the tables as they were when the backup was made. Later migrations then run as in any upgrade."""
    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    last = [key for key in applied if not any(child.key in applied for child in graph.node_map[key].children)]
    tables = tables_of(executor.migrate(last).apps)
    with transaction.atomic():
        for label, entry in backup.contents["tables"].items():
            write_rows(tables[label], entry["columns"], backup.lines(label))
        # With the data, so that no crash leaves a restored site that serves.
        tables["core.ledger"]._base_manager.update(epoch=new_epoch(), is_on_hold=True)
        with connection.cursor() as cursor:
            for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
                cursor.execute(statement)
