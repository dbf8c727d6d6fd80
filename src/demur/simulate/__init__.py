"""Generated streams, adversaries and attacks."""
