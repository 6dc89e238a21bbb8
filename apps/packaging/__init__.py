"""Delivered skills in the forms that other tools fetch: the export, ZIP checksums and git history."""
