"""The window pool's version space and experts as arrays, for classes with closed-form counts."""
