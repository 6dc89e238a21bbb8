"""Pilots: an approved update goes first to one group, while everyone else keeps the published version."""
