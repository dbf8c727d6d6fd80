"""The Python object that users hold: names, ids and validation around a learner."""
