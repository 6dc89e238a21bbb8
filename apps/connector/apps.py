from django.apps import AppConfig


class ConnectorConfig(AppConfig):
    name = "apps.connector"

    def ready(self) -> None:
        from apps.connector.actions.activity import forget_purged
        from apps.core.signals import purged

        purged.connect(forget_purged)
