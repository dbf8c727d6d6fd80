"""Feature extraction: from a table's cells to the numbers and hashed tokens that learners take.

`cells` parses a cell, `cell_features` says what it gives, and `schema` holds what depends on a
column's history. `table_encoder` applies those rules to rows and tables.
"""
