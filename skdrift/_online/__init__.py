"""What changes with time, and how sure we are of it: NumPy only."""
