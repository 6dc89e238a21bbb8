from django.apps import AppConfig


class ConnectorConfig(AppConfig):
    name = "apps.connector"

    def ready(self) -> None:
        from apps.connector.actions.activity import forget_purged
        from apps.connector.actions.switches import forget_collection
        from apps.core.signals import collection_deleted, purged

        purged.connect(forget_purged)
        collection_deleted.connect(forget_collection)
