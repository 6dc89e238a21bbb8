"""How the lower apps tell the higher ones, which they may not import."""

from django.dispatch import Signal

# `events`: those of a transaction that has just committed. A crash can lose it, so use it only to wake something
# that follows the event log.
events_committed = Signal()

# `sha256`, and the `digests` of the revisions that held that file. It is sent inside the purge's transaction:
# erase whatever was derived from them, and the `quotes` of it in what people wrote on the `skills` that had it.
# What lives outside the database follows the `file.purged` event instead.
purged = Signal()

# `actor`, and `versions`: by skill id, the version that the actor was just handed. Receivers must not wait on a write.
delivered = Signal()

# `collection_id`, inside the transaction. Its row is used again if its name is, so drop what its owner had allowed.
collection_deleted = Signal()
