"""From sources to stored tracks: discovers files, schedules their jobs, and stores the results of files and streams.

No code in this package accesses a user's file inside a transaction, because a stalled network mount would then block
the library lock. A step that needs both reads the disk first, and validates what it read when it opens the transaction.
"""
