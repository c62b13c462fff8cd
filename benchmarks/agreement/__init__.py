"""Random models, fitted by batten and by R."""
