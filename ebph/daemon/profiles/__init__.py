"""Which file has which profile, and how profiles are loaded, saved, imported and dropped."""

from ebph.daemon.profiles.catalog import Entry, name_if_known
from ebph.daemon.profiles.keeper import Profiles
from ebph.daemon.profiles.patterns import is_listed

__all__ = ["Entry", "Profiles", "is_listed", "name_if_known"]
