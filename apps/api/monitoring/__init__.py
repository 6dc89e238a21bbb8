"""What an operator sees of a running site: request lines, `/ready` and `/metrics`."""
