"""The language model that runs evals and drafts lessons and proposals."""
