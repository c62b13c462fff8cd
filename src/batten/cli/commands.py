"""The subcommands and their options, and how their errors and warnings are shown."""

import errno
import io
import sys
import warnings
from typing import Any

import click

from batten.errors import BattenError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A label may be outside the console's alphabet.
            sys.stdout.reconfigure(errors="backslashreplace")
        shown = warnings.showwarning
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        try:
            return super().invoke(ctx)
        except BattenError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("Out of memory. A Parquet file is read in pieces.") from error
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # As after `| head`. Click then exits quietly.
            raise click.ClickException(str(error)) from error
        finally:
            warnings.showwarning = shown


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="batten", prog_name="batten")
def program() -> None:
    """Fit linear models, GLMs and GAMs from R's formulas."""


@program.command()
def demo() -> None:
    """Fit a model of heart disease to bundled data, and draw its curves."""
    from batten.cli.demo import run

    run("batten-demo.png")


@program.command()
@click.argument("formula")
@click.argument("file")
@click.option("--family", default="gaussian", metavar="NAME", help="Such as binomial, poisson or gamma.")
@click.option("--link", metavar="NAME", help="Such as log or probit, if not the family's default.")
@click.option("--method", metavar="NAME", help="How smoothness is chosen: REML (default), ML, GCV or LOOCV.")
@click.option("--gamma", type=float, help="Above 1, makes the curves smoother.")
@click.option("--select", is_flag=True, help="Let a smooth shrink to nothing.")
@click.option("--firth", is_flag=True, help="Firth's likelihood, for a GLM of separated data.")
@click.option("--weights", metavar="EXPR", help="Precision weights, or binomial trials.")
@click.option("--frequencies", metavar="EXPR", help="How many times each row counts.")
@click.option("--offset", metavar="EXPR", help="A known part of the linear predictor.")
@click.option("--subset", metavar="EXPR", help="The rows to use, as in 'age > 40'.")
@click.option("--ar1", metavar="TIME", help="Let the residuals be AR(1) along this column of times.")
@click.option("--series", metavar="EXPR", help="With --ar1, what tells several series apart.")
@click.option("--rho", type=float, help="With --ar1, the correlation, if it is not to be estimated.")
@click.option("--by", metavar="COLUMN", multiple=True, help="Fit each group, and print their tests as CSV.")
@click.option("--save", metavar="MODEL", help="Write a model file, for `batten predict`.")
@click.option("--report", metavar="PAGE", help="Write an HTML page of the summary, figures and checks.")
@click.option("--holdout", metavar="FILE", help="With --report, rows to test the model on.")
@click.option("--exposure", metavar="EXPR", help="With --report, each row's exposure, if not the offset's.")
def fit(
    formula: str,
    file: str,
    by: tuple[str, ...],
    save: str | None,
    report: str | None,
    holdout: str | None,
    exposure: str | None,
    **options: Any,
) -> None:
    """Fit FORMULA to FILE (CSV, TSV, Excel or Parquet) and print the summary.

    A formula with a smooth gives a GAM, and any other a linear model or a GLM. EXPR is a column's name or
    an expression over columns.

    \b
        batten fit "chd ~ dibpat + s(age)" heart.csv --family binomial
        batten fit "list(bmi ~ s(age), sigma ~ s(age))" boys.csv --family box_cox
    """
    from batten.cli.fitting import fit_file, print_each
    from batten.cli.paths import check_outputs
    from batten.output.replacing import check_model_path, check_report_path

    if report is None and (holdout is not None or exposure is not None):
        raise click.UsageError("--holdout and --exposure are for the report. Name its page with --report.")
    if by:
        if save is not None or report is not None:
            raise click.UsageError("--save and --report are for one model. Choose its group with --subset.")
        print_each(formula, file, by, **options)
        return
    check_outputs([save, report], [file] if holdout is None else [file, holdout])
    if save is not None:
        check_model_path(save)
    if report is not None:
        check_report_path(report)
    model = fit_file(formula, file, **options)
    click.echo(model.summary())
    if save is not None:
        model.save(save)
    if report is not None:
        model.report(report, holdout, exposure=exposure)


@program.command()
@click.argument("model")
@click.argument("file")
@click.option("-o", "--output", metavar="PATH", help="A .csv, .tsv, .xlsx or .parquet file to write.")
@click.option("--type", type=click.Choice(["response", "link"]), default="response", show_default=True)
@click.option("--interval", type=click.Choice(["confidence", "prediction"]), help="Add se, lower and upper.")
@click.option("--level", type=float, help="The interval's coverage.  [default: 0.95]")
@click.option("--exclude", metavar="TERM", multiple=True, help="A term to set to zero. May be repeated.")
@click.option("--parameter", metavar="NAME", help="A parameter or a class to predict, in place of the mean.")
@click.option(
    "--quantile", type=float, metavar="P", multiple=True, help="A quantile to predict. May be repeated."
)
@click.option("--z-scores", is_flag=True, help="Give the normal score of each row's own response.")
@click.option(
    "--unseen",
    type=click.Choice(["error", "missing", "average"]),
    default="error",
    show_default=True,
    help="What a row gets if the model was not fitted to its level.",
)
@click.option(
    "--beyond",
    type=click.Choice(["linear", "constant"]),
    default="linear",
    show_default=True,
    help="How curves go on outside the training range.",
)
@click.option("--keep/--no-keep", default=True, show_default=True, help="Write FILE's own columns too.")
def predict(model: str, file: str, output: str | None, **options: Any) -> None:
    """Predict each row of FILE from a saved MODEL, and write CSV."""
    from batten.cli.paths import check_outputs
    from batten.cli.predicting import predict_file

    check_outputs([output], [model, file])
    predict_file(model, file, output, **options)


@program.command()
@click.argument("model")
@click.option(
    "--dialect", default="postgres", show_default=True, metavar="NAME", help="Or duckdb, sqlite, ..."
)
@click.option("--type", type=click.Choice(["response", "link"]), default="response", show_default=True)
@click.option("--exclude", metavar="TERM", multiple=True, help="A term to set to zero. May be repeated.")
@click.option("--parameter", metavar="NAME", help="A parameter or a class to predict, in place of the mean.")
@click.option("--unseen", type=click.Choice(["missing", "average"]), default="missing", show_default=True)
@click.option("--beyond", type=click.Choice(["linear", "constant"]), default="linear", show_default=True)
@click.option(
    "--column",
    nargs=2,
    multiple=True,
    metavar="OLD NEW",
    help="The database's name for a column. May be repeated.",
)
@click.option("--table", metavar="NAME", help="A table's name or alias, to put before each column.")
@click.option("--no-forecast", is_flag=True, help="With AR(1) residuals, leave out the last residual.")
def sql(model: str, column: tuple[tuple[str, str], ...], no_forecast: bool, **options: Any) -> None:
    """Write a saved MODEL's prediction as one SQL expression."""
    from batten.model.model import Model
    from batten.storage import load

    if not isinstance(loaded := load(model), Model):
        raise BattenError("A scatterplot smoother cannot be written in SQL. Fit `y ~ s(x)` with `gam`.")
    # As UTF-8 whatever the console's alphabet is, since an escaped label would match no row.
    click.echo(loaded.to_sql(columns=dict(column), forecast=not no_forecast, **options).encode())
