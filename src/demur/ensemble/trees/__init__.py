"""Gradient-boosted trees: a sample of rows, LightGBM's fit to it, and compiled inference."""
