"""Start a server, give its address, stop it."""
