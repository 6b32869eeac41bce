"""opendot's own two themes. Textual's others are offered beside them."""

from textual.app import App
from textual.theme import Theme

DARK = Theme(
    name="opendot-dark",
    primary="#5cc8be",
    secondary="#7aa2f7",
    accent="#c099ff",
    success="#7fcf86",
    warning="#e5b567",
    error="#f0707a",
    foreground="#dde2ea",
    # Nearly grey, because on a terminal of 256 colours any more of a hue turns all three black.
    background="#15161a",
    surface="#1e1f24",
    panel="#2a2c33",
    variables={
        "text-primary": "#5cc8be",
        "text-success": "#7fcf86",
        "text-warning": "#e5b567",
        "text-error": "#f58a92",
    },
)
LIGHT = Theme(
    name="opendot-light",
    dark=False,
    primary="#0b7f77",
    secondary="#2f5fc4",
    accent="#8246c9",
    success="#1f8a3b",
    warning="#a86a00",
    error="#cc2f3c",
    foreground="#1d232c",
    background="#fcfcfa",
    surface="#f0f1ee",
    panel="#e2e4e1",
    variables={
        "text-primary": "#08736c",
        "text-secondary": "#2f5fc4",
        "text-accent": "#7a3fc0",
        "text-success": "#17722f",
        "text-warning": "#8f5a00",
        "text-error": "#b92532",
    },
)


def install(app: App[None]) -> None:
    app.register_theme(DARK)
    app.register_theme(LIGHT)
    for theme in app.available_themes.values():
        if theme.ansi:  # sixteen colours have no tints, so a diff would be green on green
            app.unregister_theme(theme.name)
