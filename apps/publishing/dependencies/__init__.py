"""Skills that need other skills.

`closure` works out what a sync installs, from what `supply` says that the caller may receive. `selectors` is for pages.
"""
