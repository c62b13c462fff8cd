"""A linear predictor's terms in a model file, and where each lies in the vector of coefficients."""

from dataclasses import replace

import numpy as np

from batten.data import ROW, Columns, Factor
from batten.design.design import Design, group_width
from batten.design.parametric import Coded, Parametric
from batten.design.random_terms import GroupEffects
from batten.design.shifts import Shift
from batten.design.variables import Variable
from batten.design.whitening import Whitening
from batten.formula import column_suffixes
from batten.smooths.smooth import Groups, Part, Smooth, TermPenalty
from batten.storage.bases import BASES, Variables, read_basis, read_indicator, read_variable, write_basis
from batten.storage.entries import Document, Entry, Kind, attributes, read_kind, write_kind


def write_design(design: Design) -> Document:
    return {
        "intercept": 0 if design.intercept else None,
        "terms": [
            write_kind(TERMS, term) | {"positions": positions}
            for term, positions in zip(design.terms, _positions(design), strict=True)
        ],
        "shifts": [
            {**attributes(each, "term", "number", "centres"), "variables": each.cells.factors}
            for each in design.shifts
        ],
        "whitening": attributes(design.whitening, "centre", "mixing", "delicate"),
    }


def _positions(design: Design) -> list[Document]:
    """A term's column j has the coefficient first + (j // run)·step + j % run."""
    step = sum(group_width(design.terms[index]) for index in design.grouped)
    return [
        {"first": int(places[0])} | ({"run": group_width(term), "step": step} if i in design.grouped else {})
        for i, (term, places) in enumerate(zip(design.terms, design.places, strict=True))
    ]


def read_design(entry: Entry, variables: tuple[Variable, ...], size: int) -> Design:
    """`size` is the number of coefficients."""
    terms = entry["terms"].each(read_kind, TERMS, {each.label: each for each in variables})
    intercept = entry["intercept"].optional(Entry.whole, 0, 0) is not None
    entry.require(intercept + sum(term.size for term in terms) == size, "needs a column for each coefficient")
    centre = entry["whitening"]["centre"].numbers()
    mixing = entry["whitening"]["mixing"].numbers(len(centre), len(centre))
    whitening = Whitening(centre, mixing, entry["whitening"]["delicate"].flag())

    positions = entry["terms"].each(lambda term: term["positions"])
    firsts = [each["first"].whole() for each in positions]
    order = sorted(range(len(terms)), key=firsts.__getitem__)
    dense = tuple(index for index in order if firsts[index] < len(centre))
    grouped = tuple(index for index in order[len(dense) :] if positions[index]["step"].value is not None)
    local = tuple(index for index in order[len(dense) :] if index not in grouped)
    design = Design(variables, intercept, terms, dense, local, grouped, whitening)

    entry.require(
        all(isinstance(terms[index], Parametric) for index in dense)
        and intercept + sum(terms[index].size for index in dense) == len(centre),
        "whitens the wrong columns",
    )
    counts = {_group_count(entry, terms[index], variables) for index in grouped}
    entry.require(len(counts) <= 1, "interleaves terms that have different groups")
    entry.require(_positions(design) == [each.value for each in positions], "has terms that overlap")
    entry.require(len(design.names) == size, "has two terms with one label")
    shifts = entry["shifts"].optional(Entry.each, _read_shift, design) or ()
    entry.require(len({each.term for each in shifts}) == len(shifts), "shifts a term twice")
    return replace(design, shifts=shifts)


def _read_shift(entry: Entry, design: Design) -> Shift:
    index = entry["term"].whole(0, len(design.terms))
    entry.require(index in design.parametric and index not in design.grouped, "is of the wrong term")
    cells = read_indicator(entry, {each.label: each for each in design.variables})
    shift = Shift(index, entry["number"].text(), cells, entry["centres"].finite(cells.size))
    numbers = [each for each in design.parametric[index].factors if each.label not in cells.factors]
    entry.require(
        cells.kept is None
        and shift.number in [each.label for each in numbers]
        and all(
            each.skipped is None and each.contrasts is None and len(each.suffixes) == 1 for each in numbers
        )
        and shift.margins(design.parametric),
        "does not suit its term",
    )
    return shift


def _group_count(entry: Entry, term: Parametric | Smooth, variables: tuple[Variable, ...]) -> int:
    """The groups of an interleaved term, each of whose rows must be just one group's run of columns."""
    no_rows: Columns = {
        each.label: np.zeros(0) if each.levels is None else Factor(np.zeros(0, np.int32), each.levels)
        for each in variables
    } | {ROW: np.zeros(0)}
    plain = isinstance(term, Parametric) or term.transform is None
    offsets = (term.block(no_rows) if isinstance(term, Parametric) else term.rows(no_rows)).offsets
    count, rest = divmod(term.size, width := group_width(term))
    entry.require(plain and not rest and len(offsets) == width == offsets[-1] + 1, "has the wrong groups")
    return count


def _write_coded(coded: Coded) -> Document:
    if coded.contrasts is not None:
        coding = {"coding": "contrasts", **attributes(coded, "contrasts", "suffixes")}
    else:
        coding = {"coding": {None: "numbers", 0: "indicators", 1: "treatment"}[coded.skipped]}
    return {"variable": coded.label, **coding}


def _read_coded(entry: Entry, variables: Variables) -> Coded:
    variable = read_variable(entry["variable"], variables)
    coding = entry["coding"].choice(("numbers", "indicators", "treatment", "contrasts"))
    entry.require((coding == "numbers") == (variable.levels is None), "does not suit its variable")
    if variable.levels is None:
        return Coded(variable.label, column_suffixes(variable.expr) or ("",))
    if coding == "contrasts":
        suffixes = entry["suffixes"].texts()
        contrasts = entry["contrasts"].numbers(len(variable.levels), len(suffixes))
        return Coded(variable.label, suffixes, contrasts=contrasts)
    skipped = int(coding == "treatment")
    return Coded(variable.label, variable.levels[skipped:], skipped)


def _read_parametric(entry: Entry, variables: Variables) -> Parametric:
    term = Parametric(entry["label"].text(), entry["factors"].each(_read_coded, variables))
    entry.require(term.factors and term.size, "has no columns")
    return term


def _write_group_effects(own: GroupEffects) -> Document:
    effects = [
        {"label": each.label, "factors": list(map(_write_coded, each.factors))} for each in own.effects
    ]
    return {
        "variables": own.groups.factors,
        "kept": own.groups.kept,
        "effects": effects,
        "matrix": own.matrix,
    }


def _read_group_effects(entry: Entry, variables: Variables) -> GroupEffects:
    effects = entry["effects"].each(
        lambda own: Parametric(own["label"].text(), own["factors"].each(_read_coded, variables))
    )
    width = sum(each.size for each in effects)
    entry.require(effects and all(each.size for each in effects), "has no columns")
    return GroupEffects(read_indicator(entry, variables), effects, entry["matrix"].finite(width, width))


def _write_smooth(smooth: Smooth) -> Document:
    groups = smooth.groups
    return {
        "basis": write_basis(smooth.local, WHOLE_BASES),
        **attributes(smooth, "transform", "numeric"),
        "groups": None if groups is None else {"variables": groups.key, "width": groups.width},
        "parts": [_write_part(part) for part in smooth.parts],
    }


def _write_part(part: Part) -> Document:
    return {
        **attributes(part, "label", "variables", "by", "level", "k"),
        "type": part.basis,
        "columns": [part.columns.start, part.columns.stop],
        "penalties": [{"label": each.label, "unit": each.scale} for each in part.penalties],
    } | ({} if part.centred else {"centred": False})


def _read_smooth(entry: Entry, variables: Variables) -> Smooth:
    basis = read_basis(entry["basis"], variables, WHOLE_BASES)
    parts = entry["parts"].each(_read_part, variables)
    transform = entry["transform"].optional(Entry.numbers, basis.size, None)
    size = basis.size if transform is None else transform.shape[1]
    starts, stops = [part.columns.start for part in parts], [part.columns.stop for part in parts]
    entry.require(parts and [*starts, size] == [0, *stops], "has parts that do not make up its columns")

    def read_groups(own: Entry) -> Groups:
        width = own["width"].whole(1, size)
        return Groups(_labels(own["variables"], variables), size // width, width)

    groups = entry["groups"].optional(read_groups)
    return Smooth(basis, transform, parts, _labels(entry["numeric"], variables), groups)


def _read_part(entry: Entry, variables: Variables) -> Part:
    start, stop = entry["columns"].each(Entry.whole)
    labels, by = _labels(entry["variables"], variables), entry["by"].optional(read_variable, variables)
    level = entry["level"].optional(Entry.text)
    entry.require(start < stop and labels, "has no columns or no variables")
    entry.require(level is None or (by is not None and level in (by.levels or ())), "has an unknown level")
    # A file has the penalties' names and units, and not their matrices, which only fitting needs.
    penalties = entry["penalties"].each(
        lambda own: TermPenalty(own["label"].text(), np.zeros(0), scale=own["unit"].number())
    )
    return Part(
        entry["label"].text(), slice(start, stop), labels, None if by is None else by.label, level,
        entry["type"].text(), entry["k"].whole(), penalties,
        centred=entry["centred"].optional(Entry.flag) is not False,
    )  # fmt: skip


def _labels(entry: Entry, variables: Variables) -> tuple[str, ...]:
    return tuple(each.label for each in entry.each(read_variable, variables))


WHOLE_BASES = BASES | {"group_effects": Kind(GroupEffects, _write_group_effects, _read_group_effects)}
"""Those that a term may have. The last is never a part of another."""

TERMS = {
    "parametric": Kind(
        Parametric,
        lambda term: {"label": term.label, "factors": [_write_coded(each) for each in term.factors]},
        _read_parametric,
    ),
    "smooth": Kind(Smooth, _write_smooth, _read_smooth),
}
