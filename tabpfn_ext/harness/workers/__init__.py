"""Models run in long-lived worker processes, so that a crash or a hang costs one fold."""
