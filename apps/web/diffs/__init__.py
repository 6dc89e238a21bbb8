"""Diffs as a reviewer sees them. The `diff_list` tag is the way in."""
