"""Reading shell text the way bash does, without running any of it."""
