"""Answering many queries from many contexts, for all methods that use local ones."""
