"""The default classifier: experts, a guard and a stacker."""
