"""EarlyExit-TabPFN: decoder heads, their training, exit rules and the classifier."""
