"""What the model drafts: lessons from feedback, and proposals from lessons and overlaps."""
