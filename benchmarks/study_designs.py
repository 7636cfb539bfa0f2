"""Synthetic studies for the calibration benchmark. Each is a `Study`, and they can be mixed."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct
from scipy.signal import lfilter

# Rows that a series runs before its first, so that it starts in its steady state.
WARM_UP = 100
CORRELATION = 0.6


@dataclass(frozen=True)
class Study:
    """Views that share `n_factors` factors, each of correlation 0.6, and nothing else.

    Attributes
    ----------
    n_rows, widths : the number of different rows, and each view's columns
    values : "normal", "log-normal", "counts", or "sparse" for 0/1 columns with 5% ones
    noisy_site : whether one of three sites, which are given as confounds, is 1.5 times as noisy
    heavy_rows : whether each row has one scale in all views, which makes it Student's t with 4
        degrees of freedom
    families : whether rows are pairs of twins or siblings, which are given as groups
    n_confounds : how many covariates add to the views, and are given as confounds
    autocorrelation : of one row with the next. The columns take a tuple's values in turn, and 1
        gives a random walk.
    measurement_noise : the deviation of white noise that is added to a series
    replicate_noise : None, or the noise of a second measurement of every row. 0 is rounding.
    n_batches : how many batches' means are subtracted beforehand
    related_ends : whether the views but the last share a strong factor of their own
    has_outcome : whether the last view holds the indicators of shuffled classes
    """

    n_rows: int = 120
    widths: tuple[int, ...] = (8, 8)
    n_factors: int = 0
    values: str = "normal"
    noisy_site: bool = False
    heavy_rows: bool = False
    families: bool = False
    n_confounds: int = 0
    autocorrelation: float | tuple[float, ...] = 0
    measurement_noise: float = 0
    replicate_noise: float | None = None
    n_batches: int = 0
    related_ends: bool = False
    has_outcome: bool = False

    def draw(self, rng):
        """Return the views, the confounds or None, and the groups or None."""
        number = np.arange(self.n_rows)
        family = number // 2 if self.families else number
        factors = self._noise(rng, self.n_factors) * np.sqrt(CORRELATION / (1 - CORRELATION))
        views = [
            self._noise(rng, width) + factors @ _axes(self.n_factors, width)
            for width in self.widths
        ]
        if self.related_ends:
            theirs = 2 * self._noise(rng, 1)
            views = [*(view + theirs for view in views[:-1]), views[-1]]
        if self.has_outcome:
            views[-1] = np.eye(self.widths[-1])[rng.permutation(number) % self.widths[-1]]
        confounds = rng.normal(size=(self.n_rows, self.n_confounds))
        scale = np.ones((self.n_rows, 1))
        if self.noisy_site:
            scale[family % 3 == 0] = 1.5
            confounds = np.c_[confounds, np.eye(3)[family % 3]]
        if self.heavy_rows:
            scale /= np.sqrt(rng.chisquare(4, scale.shape) / 4)
        views = [
            scale * view + confounds @ rng.normal(size=(confounds.shape[1], view.shape[1]))
            for view in views
        ]
        if self.replicate_noise is not None:
            views = [np.vstack([view, self._measured_again(rng, view)]) for view in views]
            number, family = np.tile(number, 2), np.tile(family, 2)
        if self.n_batches:
            batches = np.eye(self.n_batches)[number % self.n_batches]
            views = [view - batches @ np.linalg.lstsq(batches, view)[0] for view in views]
        return (
            views,
            confounds[number] if confounds.size else None,
            family if self.families else None,
        )

    def _noise(self, rng, width):
        """Columns with mean 0 and variance 1, but for random walks and measurement noise."""
        shape = (self.n_rows + WARM_UP, width)
        noise = {
            "normal": lambda: rng.normal(size=shape),
            "log-normal": lambda: (rng.lognormal(size=shape) - np.exp(0.5)) / 2.16,
            "counts": lambda: (rng.negative_binomial(1, 0.5, shape) - 1) / 2**0.5,
            "sparse": lambda: ((rng.random(shape) < 0.05) - 0.05) / 0.218,
        }[self.values]()
        for column, slope in zip(noise.T, np.resize(self.autocorrelation, width), strict=True):
            if slope:
                column[:] = lfilter([np.sqrt(1 - slope**2) or 1], [1, -slope], column)
        noise = noise[WARM_UP:]
        if self.measurement_noise:
            noise += self.measurement_noise * rng.normal(size=noise.shape)
        if not self.families:
            return noise
        alike = np.repeat(np.resize([0.8, 0.3], self.n_rows // 2), 2)[:, None]
        own = rng.normal(size=noise.shape)
        return np.sqrt(alike) * np.repeat(noise[::2], 2, axis=0) + np.sqrt(1 - alike) * own

    def _measured_again(self, rng, view):
        if not self.replicate_noise:
            return view.astype(np.float32)
        return view + self.replicate_noise * rng.normal(size=view.shape)


def _axes(count, width):
    """Orthonormal rows, of which the first is constant."""
    return dct(np.eye(width), axis=0, norm="ortho")[:count]
