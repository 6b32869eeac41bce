"""What opens over the chat to show or ask something."""
