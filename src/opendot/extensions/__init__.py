"""What users add as files: plugins, skills and personas."""

from opendot.extensions import personas, skills
from opendot.extensions.plugins import load_plugins

__all__ = ["load_plugins", "personas", "skills"]
