"""From a guess to an answer or an abstention: the risk, the ledgers and the threshold."""
