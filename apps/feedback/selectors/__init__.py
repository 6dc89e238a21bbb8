"""Figures and comments, as far as an actor may see them."""
