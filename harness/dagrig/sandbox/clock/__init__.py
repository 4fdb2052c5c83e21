"""The virtual clock, and the turns that tasks take on it."""
