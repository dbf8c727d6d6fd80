"""The learner contract, the driver that every learner shares, and their compiled plumbing."""
