from django.dispatch import Signal

# `skill_id`: the skill whose rating has just been committed.
rated = Signal()
