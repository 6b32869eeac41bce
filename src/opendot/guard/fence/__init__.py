"""The kernel confinement around shell commands: one description, and a back end to render it."""
