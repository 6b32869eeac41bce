"""The agent loop and what it needs: model, events, sessions, budget."""
