"""The state file: the record of rows, decisions and labels, and snapshots of the model."""
