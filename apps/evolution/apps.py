from django.apps import AppConfig


class EvolutionConfig(AppConfig):
    name = "apps.evolution"

    def ready(self) -> None:
        from apps.core.signals import events_committed, purged
        from apps.evals.actions import model_change_measured
        from apps.evolution.actions import check_after_rating
        from apps.evolution.drafting.actions import erase_purged_drafts
        from apps.evolution.drafting.outcomes import judge_proposal, update_proposals_on_events
        from apps.evolution.lessons.addressing import correct_lessons_on_events
        from apps.feedback.signals import rated

        model_change_measured.connect(judge_proposal)
        rated.connect(check_after_rating)
        events_committed.connect(update_proposals_on_events)
        events_committed.connect(correct_lessons_on_events)
        purged.connect(erase_purged_drafts)
