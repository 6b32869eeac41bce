"""What changed, and how to take it back."""
