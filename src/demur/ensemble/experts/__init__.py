"""The default classifier's experts, one in each file."""
