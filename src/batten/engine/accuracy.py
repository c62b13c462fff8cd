"""How accurately each stage of a fit is worked, and why.

Lengths are squared, and in standard errors: a step δ has the length δ'(X'WX + S)δ/φ.

The answer has one accuracy, `last_step`. On the way to it, no stage is worked more closely than the next
can use, and passes over many rows are saved for as long as that goes well:

- A *full* round converges the coefficients, and then sums the weight gradient in a pass of its own.
- A *one-pass* round takes a single Newton step, and sums the weight gradient along with it, for the M that
  the working model predicts. The error in that M shrinks with the step, and is zero at the optimum.

A fit of many rows begins with one-pass rounds. It changes to full ones for good when one fails to lower the
criterion, or after `MOST_ONE_PASS_ROUNDS`.
"""

from dataclasses import dataclass

FINEST = 1e-10
"""The last step of a small fit, at which it agrees with R's to the digits that are printed."""
COARSEST = 1e-4
"""The last step of a very large fit: a hundredth of a standard error."""
GUESS = 1.0
"""Enough for a fit that only supplies a start."""
SETTLED = 0.03
"""Near enough to their optimum for the coefficients to give the criterion to about this much."""
MOST_ONE_PASS_ROUNDS = 8
"""They know the criterion only roughly, and could go in a circle."""
PREDICTED_M_ERROR = 3e-4
"""How far a criterion may be out, in log-likelihood, if its weight gradient was summed for a predicted M."""


@dataclass(frozen=True, slots=True)
class Accuracy:
    last_step: float
    """The length of a step that is short enough to be the last. It is still taken."""
    one_pass: bool = False
    exact: bool = True
    """False for a fit that only supplies a start."""

    @staticmethod
    def of(rows: float, one_pass: bool = False) -> "Accuracy":
        """The last step leaves an error of a higher order in the coefficients, and X'WX lags behind by it.

        The more rows there are, the less a standard error changes the weights, so the longer it may be.
        """
        return Accuracy(min(max(1e-16 * rows**2, FINEST), COARSEST), one_pass)

    def unchecked_step(self, least_precision: float) -> float:
        """The length of a step that may be taken without a further pass to check it.

        A step of length L moves no row's linear predictor by more than √(L/precision), where a row's
        precision is its weight over the scale. Up to a half, the quadratic expansion holds in every row. A
        row with almost no weight gives no such bound, and the fit is then worked as closely as a small one.
        """
        if not self.exact:
            return self.last_step
        return min(self.last_step, max(least_precision / 4, FINEST))

    @property
    def last_round(self) -> float:
        """A smoothing parameter's standard error is wide, so its last step may be longer."""
        return max(self.last_step, min(100 * self.last_step, COARSEST))

    def first_round(self, rows: float) -> float:
        """How closely the coefficients are converged before the search. One-pass rounds need little."""
        return 0.01 * rows if self.one_pass else SETTLED

    def after(self, length: float) -> float:
        """How closely the coefficients are converged after a round's step of this length.

        The criterion must be known well enough to show that the step lowered it, by about half its length.
        """
        return max(length, GUESS) if self.one_pass else min(1e-2 * length, SETTLED)

    def noise(self, value: float) -> float:
        """How far a criterion of this size may be out, even with its coefficients converged."""
        return 1e-11 * (100 + abs(value)) + PREDICTED_M_ERROR * self.one_pass
