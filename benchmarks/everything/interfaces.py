"""The command line, scikit-learn, kinds of input, formulas and model files."""

import subprocess
import sys

import polars as pl

from benchmarks.everything.call import FOUR, LARGE, MEDIUM, SMALL, Call

TITLE = "Interfaces and inputs"

GAM, LINEAR = f"y ~ {FOUR}", "y ~ x0 + x1 + t"
BAM = f"bam({GAM}, data = d, discrete = TRUE)"
HUNDREDS = "y ~ (" + " + ".join(f"x{j}" for j in range(25)) + ")^2"


def command(folder, *arguments):
    """`batten`, as a whole process."""
    subprocess.run([sys.executable, "-m", "batten", *arguments], cwd=folder, check=True, capture_output=True)


def copy_of(csv, suffix):
    """The data in another format, written once. All but Parquet keep only the columns that are used."""
    path = csv.with_suffix(suffix)
    if not path.exists():
        frame = pl.read_csv(csv)
        few = frame.select("y", "x0", "x1", "x2", "x3", "t")
        if suffix == ".parquet":
            frame.write_parquet(path)
        elif suffix == ".xlsx":
            few.to_pandas().to_excel(path, index=False)
        else:
            few.write_csv(path, separator="\t")
    return path


def saved(model, folder):
    model.save(folder / "given.batten")
    return folder / "given.batten"


def _own(function):
    return f"__import__('sys').modules['{__name__}'].{function.__name__}", None


def _script(code):
    """R code as a whole process, in which `csv` and `folder` are what they are here."""
    start = 'sprintf(\'csv <- "%s"; folder <- "%s"\', csv, folder)'
    arguments = f"c('-e', shQuote({start}), '-e', shQuote('library(mgcv); {code}'))"
    return f"stopifnot(!system2(file.path(R.home('bin'), 'Rscript'), {arguments}, FALSE, FALSE))"


_FREAD = "data.table::fread"
GIVEN = {
    **{function.__name__: _own(function) for function in (command, copy_of, saved)},
    "few": ("d[['y', 'x0', 'x1', 't']]", None),
    "strings": ("d", "transform(d, t = as.character(t))"),
    "objects": ("few.astype({'t': object})", None),
    "categories": ("few.astype({'t': 'category'})", None),
    "singles": ("categories.astype(dict.fromkeys(['y', 'x0', 'x1'], 'float32'))", None),
    "dates": (
        "categories.assign(x0=pd.to_datetime((1.6e9 + 1e8 * d.x0).astype(int), unit='s', utc=True))",
        "transform(d[c('y', 'x0', 'x1', 't')], x0 = as.POSIXct(1.6e9 + 1e8 * x0))",
    ),
    "genes": (
        "pd.DataFrame({f'V{j + 1}': np.random.default_rng(j).random(200) for j in d.index}, copy=False)",
        "as.data.frame(matrix(rnorm(200 * nrow(d)), 200))",
    ),
    "polars": ("pl.from_pandas(few)", None),
    "arrow": ("polars.to_arrow()", None),
    "arrays": ("{name: few[name].to_numpy('U2' if name == 't' else float) for name in few}", None),
    "parquet": ("copy_of(csv, '.parquet')", None),
    "tsv": (
        "copy_of(csv, '.tsv')",
        "f <- file.path(folder, 'few.tsv'); "
        "data.table::fwrite(d[c('y', 'x0', 'x1', 'x2', 'x3', 't')], f, sep = '\\t'); f",
    ),
    "workbook": ("copy_of(csv, '.xlsx')", None),
    "line": (f"bt.lm('{LINEAR}', categories[:1000])", f"lm({LINEAR}, d[1:1000, ])"),
    "dated": (f"bt.lm('{LINEAR}', dates[:1000])", f"lm({LINEAR}, dates[1:1000, ])"),
    "m": (f"bt.gam('{GAM}', d)", BAM),
    "small": (
        f"saved(bt.gam('{GAM}', d[:10000]), folder)",
        f"saveRDS(bam({GAM}, data = d[1:10000, ], discrete = TRUE), file.path(folder, 'small.rds'))",
    ),
    "file": ("saved(m, folder)", "f <- file.path(folder, 'm.rds'); saveRDS(m, f, compress = FALSE); f"),
    "X": ("d[['x0', 'x1', 'x2', 'x3']]", None),
    "matrix": ("X.to_numpy().copy(order='C')", None),
    "regressor": (f"bt.sklearn.GAMRegressor('{FOUR}').fit(X[:10000], d.y[:10000])", None),
    "on_array": (f"bt.sklearn.GAMRegressor('{FOUR}').fit(matrix[:10000], d.y[:10000])", None),
    "classifier": (f"bt.sklearn.GAMClassifier('{FOUR}').fit(X[:10000], d.b[:10000])", None),
    "normal": (None, f"bam({GAM}, data = d[1:10000, ], discrete = TRUE)"),
    "binary": (None, f"bam(b ~ {FOUR}, binomial, d[1:10000, ], discrete = TRUE)"),
    "cross_val_score": ("__import__('sklearn.model_selection').model_selection.cross_val_score", None),
}

COMMANDS = [
    Call("`batten demo`", "command(folder, 'demo')", rows=SMALL),
    Call(
        "`batten fit`, 5 columns of a CSV of 39",
        f"command(folder, 'fit', '{GAM}', csv)",
        _script(f'd <- {_FREAD}(csv, select = c("y", "x0", "x1", "x2", "x3")); summary({BAM})'),
    ),
    Call(
        "`batten fit --save --report`",
        f"command(folder, 'fit', '{GAM}', tsv, '--save', 'm.batten', '--report', 'm.html')",
        rows=MEDIUM,
    ),
    Call(
        "`batten predict --interval`",
        "command(folder, 'predict', small, tsv, '--interval', 'confidence', '-o', 'out.csv')",
        "small; tsv; "
        + _script(
            f'setwd(folder); d <- {_FREAD}("few.tsv"); p <- predict(readRDS("small.rds"), d, se.fit = TRUE); '
            "data.table::fwrite(cbind(d, p$fit, p$se.fit, p$fit - 2 * p$se.fit, p$fit + 2 * p$se.fit), "
            '"from_r.csv")'
        ),
    ),
]

_FOLDS = "for (k in 0:4) { out <- seq_len(nrow(d)) %% 5 == k; e <- d[c('y', 'x0', 'x1', 'x2', 'x3')]; "
ESTIMATORS = [
    Call("`GAMRegressor.fit`", f"bt.sklearn.GAMRegressor('{FOUR}').fit(X, d.y)", BAM),
    Call("`GAMRegressor.fit`, choosing the formula", "bt.sklearn.GAMRegressor().fit(X, d.y)", rows=MEDIUM),
    Call("`GAMClassifier.fit`, choosing the formula", "bt.sklearn.GAMClassifier().fit(X, d.b)", rows=MEDIUM),
    Call("`GAMRegressor.predict`, an array", "on_array.predict(matrix)", "predict(normal, d)"),
    Call("`GAMRegressor.score`", "regressor.score(X, d.y)", "mean((d$y - predict(normal, d))^2)", MEDIUM),
    Call(
        "`GAMClassifier.fit`",
        f"bt.sklearn.GAMClassifier('{FOUR}').fit(X, d.b)",
        f"bam(b ~ {FOUR}, binomial, d, discrete = TRUE)",
        MEDIUM,
    ),
    Call("`GAMClassifier.predict`", "classifier.predict(X)", "predict(binary, d) > 0", MEDIUM),
    Call("`GAMClassifier.predict_proba`", "classifier.predict_proba(X)", "plogis(predict(binary, d))"),
    Call(
        "`GAMClassifier.decision_function`", "classifier.decision_function(X)", "predict(binary, d)", MEDIUM
    ),
    Call(
        "`cross_val_score`, 5 folds",
        f"cross_val_score(bt.sklearn.GAMRegressor('{FOUR}'), X, d.y)",
        _FOLDS + f"predict(bam({GAM}, data = e[!out, ], discrete = TRUE), e[out, ]) }}",
        MEDIUM,
    ),
]


def _input(name, python, r, model="line", to="", rows=LARGE):
    """A linear model, so that reading the data is much of the time."""
    fit, predict = (f"lm({LINEAR}, {r})", f"predict({model}, {r})") if r else (None, None)
    return [
        Call(f"`lm` from {name}", f"bt.lm('{LINEAR}', {python})", fit, rows),
        Call(f"`predict` from {name}", f"{model}.predict({python}{to})", predict, rows),
    ]


_TO_FILE = ", to=folder / 'out.parquet'"
INPUTS = [
    *_input("pandas, 4 columns of 39, text as strings", "strings", "strings"),
    *_input("pandas, text as objects", "objects", "strings"),
    *_input("pandas, text as categories", "categories", "d"),
    Call(
        "20 `lm`s from pandas, with 200 rows and this many columns",
        "for j in range(2, 22): bt.lm(f'V{j} ~ V1', genes)",
        "for (j in 2:21) lm(reformulate('V1', paste0('V', j)), genes)",
        SMALL,
    ),
    *_input("pandas, float32", "singles", "d", rows=MEDIUM),
    *_input("pandas, timestamps", "dates", "dates", "dated"),
    *_input("Polars", "polars", "strings"),
    *_input("Arrow", "arrow", "strings", rows=MEDIUM),
    *_input("a dict of NumPy arrays", "arrays", "strings"),
    *_input("a TSV file", "tsv", f"{_FREAD}(tsv)", rows=MEDIUM),
    *_input("4 columns of a CSV of 39", "csv", f"{_FREAD}(csv, select = c('y', 'x0', 'x1', 't'))"),
    *_input("an Excel file", "workbook", None, rows=(300, 3000)),
    *_input("Parquet", "parquet", None, to=_TO_FILE),
    *_input("a LazyFrame", "pl.scan_parquet(parquet)", None, to=_TO_FILE),
]


def _formula(terms):
    return Call(f"`lm` with `{terms}`", f"bt.lm('y ~ {terms}', d)", f"lm(y ~ {terms}, d)")


FORMULAS = [
    _formula("poly(x0, 5)"),
    _formula("bs(x0, df = 8)"),
    _formula("ns(x0, df = 8)"),
    _formula("cut(x0, 10)"),
    _formula("factor(pmin(n, 9))"),
    _formula("ifelse(x0 > median(x0), log(x1), 0)"),
    _formula("scale(x0) + I(x1^2) + interaction(t, b)"),
    Call("`lm` with 325 terms", f"bt.lm('{HUNDREDS}', d)", f"lm({HUNDREDS}, d)", SMALL),
]

FILES = [
    Call(
        "`save`",
        "m.save(folder / 'm.batten')",
        "saveRDS(m, file.path(folder, 'm'), compress = FALSE)",
        MEDIUM,
    ),
    Call("`load`", "bt.load(file)", "readRDS(file)", MEDIUM),
]

CALLS = [*COMMANDS, *ESTIMATORS, *INPUTS, *FORMULAS, *FILES]
