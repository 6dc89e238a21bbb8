"""The benchmark. It drives a real server through the real command; `make bench` runs it."""
