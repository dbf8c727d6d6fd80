"""The public learners: short recipes over the algorithms, each a `Model`."""
