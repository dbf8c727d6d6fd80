"""The learners, which decide and learn rows in memory, and their typed configurations."""
