from django.apps import AppConfig


class FeedbackConfig(AppConfig):
    name = "apps.feedback"

    def ready(self) -> None:
        from apps.core.signals import delivered
        from apps.feedback.deliveries import note_delivery

        delivered.connect(note_delivery)
