"""What a running DAG sees: its paths, addresses, environment and clock."""
