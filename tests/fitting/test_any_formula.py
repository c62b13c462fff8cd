"""Any formula gives a working model or a BattenError: no other exception and no NumPy warning."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import batten as bt

variables = st.sampled_from(["x", "z", "w", "g", "flag", "visit", "gappy", "level"])
wrappers = st.sampled_from(
    [
        "log({})",
        "exp({})",
        "I({}^2)",
        "I({}>0)",
        "I(1/{})",
        "I({}*0)",
        "poly({},2)",
        "ns({},3)",
        "bs({})",
        "cut({},3)",
        "scale({})",
        "factor({})",
        "ifelse({}>1,NA,x)",
        "cbind({},x)",
        "mean({})",
        "offset({})",
    ]
)
values = variables | variables | st.builds(str.format, wrappers, variables)
options = st.one_of(
    st.sampled_from(["tp", "ts", "cr", "cs", "cc", "ps", "cp", "bs", "ad", "re", "fs", "sz"]).map(
        "bs = '{}'".format
    ),
    values.map("by = {}".format),
    st.sampled_from(
        [
            "k=1",
            "k=4",
            "k=c(3,4)",
            "k='auto'",
            "m=1",
            "m=c(2,0)",
            "fx=TRUE",
            "sp=0",
            "sp=2",
            "id=1",
            "period=2",
            "shape='increasing'",
        ]
    ),
)
smooths = st.builds(
    lambda name, first, rest: f"{name}({', '.join(first + rest)})",
    st.sampled_from(["s", "s", "s", "te", "ti", "t2"]),
    st.lists(values, min_size=1, max_size=2),
    st.lists(options, max_size=2),
)
terms = st.recursive(
    smooths | values | st.sampled_from(["0", "1"]),
    lambda inner: st.tuples(inner, st.sampled_from([*"++++*:/-", " %in% "]), inner).map("".join),
    max_leaves=3,
)
pieces = st.lists(variables | st.sampled_from([*"~+-*:^.,()=`'1 ", "s("])).map("".join)
formulas = st.builds("{} ~ {}".format, st.just("count") | values, terms | pieces)


@pytest.fixture(scope="module")
def rows(simulate):
    data = simulate(60).drop(columns=["y", "spread", "event", "cost"])
    return data.assign(gappy=data.z.where(data.w > 0.8), level=2.0)


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
def test_any_text_gives_a_model_or_an_error(rows):
    fitted = []

    @settings(max_examples=400, derandomize=True, deadline=None, database=None)
    @given(
        text=st.text() | formulas | terms.map("count ~ {}".format),
        family=st.sampled_from(["gaussian", "poisson"]),
    )
    def attempt(text, family):
        try:
            model = bt.gam(text, rows, family)
        except bt.BattenError:
            return
        assert_works(model, rows)
        fitted.append(text)

    attempt()
    assert len(fitted) > 20


sound_terms = st.one_of(
    st.sampled_from(["g", "flag", "g:x", "log(w)", "poly(z, 2)", "ns(gappy, 3)", "cut(w, 3)", "offset(x)"]),
    st.builds(
        "s({}, k = 5, bs = '{}'{})".format,
        st.sampled_from(["x", "z", "log(w)"]),
        st.sampled_from(["tp", "ts", "cr", "cs", "cc", "ps", "cp", "bs"]),
        st.sampled_from(["", ", by = g", ", by = w", ", sp = 2"]),
    ),
    st.sampled_from(["te(x, z, k = 3)", "t2(x, w, k = 3)", "s(g, bs = 're')", "s(z, g, bs = 'fs', k = 4)"]),
)


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    chosen=st.lists(sound_terms, min_size=1, max_size=3, unique_by=lambda term: term[:4]),
    family=st.sampled_from(["gaussian", "poisson"]),
)
def test_no_sound_formula_is_refused(rows, chosen, family):
    assert_works(bt.gam(f"count ~ {' + '.join(chosen)}", rows, family), rows)


def assert_works(model, rows):
    used = ~np.isnan(model.residuals())
    assert used.sum() == model.nobs
    assert np.isfinite(model.predict(rows[used], type="link")).all()
    assert "Formula" in str(model.summary())
