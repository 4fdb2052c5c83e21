"""What Linux itself holds a worker to, C code and programs included."""
