"""`save` and `load`: which code a model goes to, and what is said of a file that cannot be opened."""

import pathlib
import tempfile
import zipfile
from typing import Any

from batten.data.table import Path
from batten.errors import BattenError
from batten.output.replacing import check_model_path, replacing
from batten.storage.archive import ForeignError, read_archive, write_archive
from batten.storage.entries import Document, Entry, TooNewError

FORMAT = "batten-model"
VERSION = 2
REGRESSIONS = ("lm", "glm", "gam", "backfit")

# What zipfile, json, NumPy and our own checks raise for bytes that are not what they expect.
_DAMAGE = (
    zipfile.BadZipFile, ArithmeticError, AttributeError, EOFError, LookupError, MemoryError, OSError,
    RuntimeError, TypeError, ValueError,
)  # fmt: skip


def save(model: Any, path: Path) -> None:
    """Write a model file. An earlier one is replaced whole, or not at all."""
    check_model_path(path)
    document = {"format": FORMAT, "version": VERSION, "needs": [], "model": _write_model(model)}
    with replacing(path) as temporary, temporary.open("wb") as file:
        write_archive(file, document)


def load(path: Path) -> Any:
    """The model or smoother that `save` wrote to `path`. Nothing in the file is run."""
    try:
        file = pathlib.Path(path).expanduser().open("rb")
    except (OSError, TypeError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "it is not a path"
        raise BattenError(
            f"`{path!s:.200}` cannot be read: {cause}. Give the path of a model file."
        ) from error
    with file:
        try:
            return _read_document(read_archive(file))
        except ForeignError:
            raise BattenError(
                f"`{path}` is not a batten model file. Give a file that a model's `save` wrote."
            ) from None
        except TooNewError as reason:
            raise BattenError(f"`{path}` {reason}. Upgrade batten to open it.") from None
        except _DAMAGE as error:
            raise BattenError(
                f"`{path}` is cut off or damaged ({error!s:.200}). Copy it again, or save the model again."
            ) from error


def stored_results(fit: Any) -> dict[str, Any]:
    """What a regression model would report after `save` and `load`, where it has no rows to work from."""
    from batten.storage.results import read_results, write_results

    with tempfile.TemporaryFile() as file:
        write_archive(file, write_results(fit))
        file.seek(0)
        return read_results(Entry(read_archive(file)), fit)


def _read_document(document: Any) -> Any:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ForeignError
    entry = Entry(document, "file")
    version = entry["version"].whole(1)
    if version > VERSION:
        raise TooNewError(
            f"is a model file of format {version}, and this batten reads up to format {VERSION}"
        )
    if version == 1:
        from batten.storage.format1 import read_format_1

        return read_format_1(document["model"])
    entry["needs"].each(Entry.choice, ())
    return _read_model(Entry(document["model"]))


# Regression models and smoothers are each slow to import, so only the one at hand is.


def _write_model(model: Any) -> Document:
    if hasattr(model, "sample"):
        from batten.storage.smoothers import write_smoother

        return write_smoother(model)
    from batten.model.model import fit_of
    from batten.storage.regression import write_regression

    return write_regression(fit_of(model))


def _read_model(entry: Entry) -> Any:
    if entry["kind"].text() in REGRESSIONS:
        from batten.model.model import Model
        from batten.storage.regression import read_regression

        return Model(read_regression(entry))
    from batten.storage.smoothers import read_smoother

    return read_smoother(entry)
