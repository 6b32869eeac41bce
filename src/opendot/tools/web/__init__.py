"""Tools that leave the machine. Each call is judged, and recorded as not undoable."""
