"""What the host says about a new access, for model/changes/. Call these from a worker thread."""

from ebph.host.surroundings.files import places_of, settings_of
from ebph.host.surroundings.units import DECLARABLE, declared_folders

__all__ = ["DECLARABLE", "declared_folders", "places_of", "settings_of"]
