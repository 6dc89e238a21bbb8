"""What each process keeps in memory for agent routes, and how events invalidate it.

`store` is the cache itself, and `invalidation` turns events into the tags to drop. `selections`, `listing` and
`manifest` are the cached reads. `parts` and `answers` let a manifest follow a change without being built again.
`by_skill` does the same for the feeds and for `budgets`. `closure` lays dependencies over a manifest.
"""
