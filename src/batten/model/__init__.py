"""`lm`, `glm` and `gam`, and the model that they return."""
