"""The storage layer: all SQL, behind `Repository`. It knows nothing of learners."""
