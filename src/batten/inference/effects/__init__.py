"""What does a variable do? Curves on a grid, their bands, and the observations beside them."""
