"""Kill and restart each part of a site under load, and check what it promised. Run it with `make faults`."""
