"""Skills as files: find, parse, repair, lint, scan, digest and pack. Nothing here imports Django."""
