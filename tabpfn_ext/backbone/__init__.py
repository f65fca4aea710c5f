"""Finding and loading checkpoints, and the layer-by-layer engine."""
