"""Gradient-boosted trees: a sample of rows, LightGBM's fit to it, and a compiled walk."""
