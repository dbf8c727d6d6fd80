"""Summaries laid out for a terminal."""
