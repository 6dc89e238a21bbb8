from django.apps import AppConfig


class AccessConfig(AppConfig):
    name = "apps.access"

    def ready(self) -> None:
        from apps.access.actions import record_group_grants_removed, remove_pilot_group
        from apps.accounts.signals import deleting_group

        deleting_group.connect(record_group_grants_removed)
        deleting_group.connect(remove_pilot_group)
