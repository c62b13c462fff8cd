"""Model files: a zip of JSON and arrays, with no pickle and no code. docs/model-files.md has the schema."""

from batten.storage.files import load, save, stored_results

__all__ = ["load", "save", "stored_results"]
