"""Flags, environment, project and user files, read once into one `Settings`."""

from opendot.settings import trust
from opendot.settings.keys import save_key
from opendot.settings.merge import load
from opendot.settings.places import data_folder, home, private_folder, project_folder, write_private
from opendot.settings.trust import remember_rules
from opendot.settings.values import Settings

__all__ = [
    "Settings",
    "data_folder",
    "home",
    "load",
    "private_folder",
    "project_folder",
    "remember_rules",
    "save_key",
    "trust",
    "write_private",
]
