"""Proxies, rate limits and metrics."""
