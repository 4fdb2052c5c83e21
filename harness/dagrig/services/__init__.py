"""What a test seeds, reads and resets: one module for each kind of server."""
