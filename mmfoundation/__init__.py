"""The base library under computer-vision toolboxes."""
