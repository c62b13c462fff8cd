"""Writing files: whole or not at all, in the format that the name says, and never over data."""
