"""How firm is each coefficient? Profiles, sandwiches, doses, influence and collinearity."""
