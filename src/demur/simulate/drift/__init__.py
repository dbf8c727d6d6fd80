"""Drifting streams with known clean labels, and the experiments run on them."""
