from django.apps import AppConfig


class ImportsConfig(AppConfig):
    name = "apps.imports"

    def ready(self) -> None:
        from apps.core.signals import purged
        from apps.imports.actions.forgetting import forget_purged

        purged.connect(forget_purged)
