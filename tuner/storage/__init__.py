"""Durable writes, the journal, locks, objects and SQLite. Nothing here knows what it stores."""
