"""The default classifier: an ensemble of online experts, an injection guard and a stacker."""
