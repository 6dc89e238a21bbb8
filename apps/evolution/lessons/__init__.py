"""Lessons: the lasting layer between feedback and edits."""
