"""Can the fit be trusted? Diagnostics, simulation, the bootstrap and cross-validation."""
