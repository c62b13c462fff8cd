"""R's model formulas: text to terms, and the expressions inside terms to columns.

`parse_formula` gives a `Formula`. The caller then repeats `pending`, a survey of the training rows and
`freeze` until nothing is pending, after which `evaluate` is a function of each row alone.
"""

from batten.formula.algebra import parse_formula, update_formula
from batten.formula.checking import parse_expression
from batten.formula.environment import Environment
from batten.formula.evaluation import column_suffixes, evaluate
from batten.formula.expr import Call, Constant, Expr, Learned, Name, Value, column_names
from batten.formula.freezing import constant, freeze, pending
from batten.formula.objects import GivenMatrix, NamedList, label_of
from batten.formula.terms import Formula, Term, coding, with_terms

__all__ = [
    "Call",
    "Constant",
    "Environment",
    "Expr",
    "Formula",
    "GivenMatrix",
    "Learned",
    "Name",
    "NamedList",
    "Term",
    "Value",
    "coding",
    "column_names",
    "column_suffixes",
    "constant",
    "evaluate",
    "freeze",
    "label_of",
    "parse_expression",
    "parse_formula",
    "pending",
    "update_formula",
    "with_terms",
]
