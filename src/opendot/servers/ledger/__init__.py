"""log, show, diff, undo and redo, as every server offers them."""
