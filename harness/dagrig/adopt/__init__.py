"""`dagrig init`: works out what an existing project needs, and writes its settings and starter tests."""
