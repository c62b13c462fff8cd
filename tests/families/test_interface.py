"""Choosing a family, fixing its parameters, and what bad input is told."""

import numpy as np
import pytest

from batten.errors import BattenError
from batten.families import Beta, Family, Gamma, NegativeBinomial, ScaledT, Tweedie, resolve_family

ONES = np.ones(2)


@pytest.mark.parametrize(
    ("spelling", "name", "link"),
    [
        ("Gamma", "gamma", "inverse"),
        ("inverse.gaussian", "inverse_gaussian", "inverse_squared"),
        ("nb", "negative_binomial", "log"),
        ("tw", "tweedie", "log"),
        ("betar", "beta", "logit"),
        ("scat", "scaled_t", "identity"),
    ],
)
def test_r_spellings_and_default_links(spelling, name, link):
    family = resolve_family(spelling, None)
    assert (family.name, family.link.name) == (name, link)


def test_a_link_replaces_the_familys_own():
    assert resolve_family(Gamma, "log") == resolve_family(Gamma(link="sqrt"), "log") == Gamma(link="log")
    assert resolve_family(NegativeBinomial(2), "sqrt") == NegativeBinomial(2, link="sqrt")


def test_only_gaussian_identity_is_linear():
    pairs = [("gaussian", None), ("gaussian", "log"), ("scaled_t", None), ("poisson", "identity")]
    assert [resolve_family(*pair).linear for pair in pairs] == [True, False, False, False]


def test_estimated_parameters_stay_estimated_until_fixed():
    family = ScaledT(df=4).with_free(np.log([2.5]))
    assert family.parameters == pytest.approx({"df": 4, "sigma": 2.5})
    assert family.estimated == resolve_family(family, "log").estimated == ("sigma",)
    assert family.fixed() == ScaledT(4, family.sigma)
    assert len(family.fixed().free) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: resolve_family("poison"), "Did you mean `poisson`"),
        (lambda: resolve_family("binomial", "logti"), "Did you mean `logit`"),
        (lambda: resolve_family(3), "must be a name"),
        (lambda: Gamma(link=np.log), "must be a name"),
        (lambda: NegativeBinomial(theta=0), "`theta` must be a finite number above 0"),
        (lambda: NegativeBinomial("log"), "`theta` must be a finite number"),
        (lambda: Tweedie(power=2), "`power` must be a finite number between 1 and 2"),
        (lambda: Beta(precision=np.nan), "`precision`"),
        (lambda: ScaledT(min_df=-1), "`min_df`"),
        (lambda: Family().working(ONES, ONES), "needs a method `variance"),
        (
            lambda: resolve_family("quasipoisson").sample(np.random.default_rng(1), ONES, ONES, 1),
            "no distrib",
        ),
    ],
)
def test_bad_choices(make, message):
    with pytest.raises(BattenError, match=message):
        make()


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("binomial", 2, "between 0 and 1.*`dose` has the value 2.*cbind"),
        ("poisson", -1, "of 0 or more"),
        ("negative_binomial", -1, "of 0 or more"),
        ("tweedie", -0.5, "of 0 or more"),
        ("gamma", 0, "above 0.*tweedie"),
        ("inverse_gaussian", 0, "above 0"),
        ("beta", 1, "strictly between 0 and 1.*quasibinomial"),
    ],
)
def test_a_response_out_of_range(name, value, message):
    with pytest.raises(BattenError, match=message):
        resolve_family(name).check_response(np.array([0.5, value]), ONES, "dose")


def test_fractional_counts_are_doubted():
    y = np.array([1, 0.5])
    assert "quasipoisson" in resolve_family("poisson").response_warning(y, ONES)
    assert "quasibinomial" in resolve_family("binomial").response_warning(y, ONES)
    assert resolve_family("binomial").response_warning(y, 2 * ONES) is None
    assert resolve_family("poisson").response_warning(2 * y, ONES) is None
    assert resolve_family("quasipoisson").response_warning(y, ONES) is None
