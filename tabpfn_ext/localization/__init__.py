"""LE-TabPFN: embedding, neighbour search, local contexts and the classifiers."""
