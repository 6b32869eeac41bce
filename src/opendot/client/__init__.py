"""Drive a separate opendot."""
