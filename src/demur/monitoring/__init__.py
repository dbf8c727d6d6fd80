"""How a model's decisions fared: counts, typed summaries, the status of targets, and alerts.

Decided rows (`rows`) are counted by one `aggregate`, either in a single pass or by a `follower` of
a growing record. The result is one of the `summaries`, which the terminal, the report and the
service present. A saved state is read only through `state.StateReader`.
"""
