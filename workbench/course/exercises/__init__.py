"""The exercises of each lesson, with their solutions: read on only if you want to see those."""
