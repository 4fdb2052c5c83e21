"""What `dagrig run` and `dagrig up` do with a rig: seed it, describe its servers, and write its run as a test."""
