"""Plain records, the protocols, config schemas, events and errors."""
