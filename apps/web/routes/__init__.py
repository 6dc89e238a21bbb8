"""The addresses of pages, by subject."""
