"""mmfoundation, under the name of the library that it replaces."""

from mmfoundation.compat import importer as _importer

_importer.install()
