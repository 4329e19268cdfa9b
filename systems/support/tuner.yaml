# Sort support messages into eight queues. The cases are model-written.
# With no graders named, a reply must equal the case's `expected`.
levers: [weights]
