"""Model files: a zip of JSON and arrays, with no pickle and no code. docs/model-files.md has the schema."""

from batten.storage.files import load, save

__all__ = ["load", "save"]
