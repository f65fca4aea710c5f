"""Users' tables and labels, made ready for a model. Imports no torch."""
