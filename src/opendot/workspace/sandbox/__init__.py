"""`--sandbox`: a container that works on a copy of the workspace."""

from opendot.workspace.sandbox.sandbox import DEFAULT_IMAGE, Sandbox, sandboxed

__all__ = ["DEFAULT_IMAGE", "Sandbox", "sandboxed"]
