"""Everything that a fit needs from the rows, as sums. `base.py` has the interface, and the rest its kinds."""
