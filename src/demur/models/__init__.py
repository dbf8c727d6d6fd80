"""The public model classes: each is a thread-safe facade over a learner and its record."""
