"""Replies as typed dictionaries, which also describe them in the OpenAPI document."""
