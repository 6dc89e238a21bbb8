from django.apps import AppConfig


class EvolutionConfig(AppConfig):
    name = "apps.evolution"

    def ready(self) -> None:
        from apps.evolution.actions import check_after_rating
        from apps.feedback.signals import rated

        rated.connect(check_after_rating)
