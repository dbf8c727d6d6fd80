"""The default classifier: experts, their stacker, the guard and the ledger."""
