"""Delivered skills in the forms that other tools fetch: ZIP checksums and git history."""
