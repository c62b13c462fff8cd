"""A model's methods that write files."""

from typing import Any, cast

from batten.data.table import Path
from batten.fitting.fit import Fit


class Saving(Fit):
    def save(self, path: Path) -> None:
        """Write a model file, which `batten.load` opens. It holds no code and no training rows."""
        from batten.storage import save

        save(self, path)

    def report(self, path: Path) -> None:
        """Write one self-contained HTML page with the summary, the figures and the checks."""
        from batten.plots.report import write_report

        write_report(cast(Any, self), path)
