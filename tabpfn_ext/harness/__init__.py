"""The benchmark runner. It knows no model and imports no torch."""
