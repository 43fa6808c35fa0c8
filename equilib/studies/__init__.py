"""Questions that take many solves: `study`, `compare` and `sweep`."""
