"""May it run, and confined how."""
