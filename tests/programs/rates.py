"""Finance: fit a yield curve and a volatility to the prices of bonds, swaps and caps."""

import abc
import enum
import logging
import math
import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats

log = logging.getLogger(__name__)
PILLARS = np.array([0.5, 1.0, 2.0, 5.0, 10.0])
STANDARD = stats.norm(0, 1)


class Frequency(enum.IntEnum):
    ANNUAL = 1
    SEMIANNUAL = 2
    QUARTERLY = 4


class Curve:
    def __init__(self, times, zero_rates):
        if np.size(times, 0) != len(zero_rates):
            raise ValueError("one rate for each pillar")
        self.times = np.concatenate(([0.0], times))
        self.log_discounts = np.concatenate(([0.0], -np.asarray(zero_rates) * times))

    def __call__(self, t):
        return np.exp(np.interp(t, self.times, self.log_discounts))

    def forward(self, begin, end):
        return (self(begin) / self(end) - 1) / (end - begin)


class Instrument(abc.ABC):
    def __init__(self, maturity, frequency=Frequency.SEMIANNUAL):
        self.maturity, self.frequency = maturity, frequency

    def schedule(self):
        count = round(self.maturity * self.frequency)
        return np.arange(1, count + 1) / self.frequency.value

    @abc.abstractmethod
    def quote(self, curve, volatility): ...


class Bond(Instrument):
    """Quoted by its yield, which Newton's method finds from the price."""

    def __init__(self, maturity, coupon, **kwargs):
        super().__init__(maturity, **kwargs)
        self.coupon = coupon

    def quote(self, curve, volatility):
        times = self.schedule()
        flows = np.full(times.shape, self.coupon / self.frequency)
        flows[-1] += 1
        price, y = flows @ curve(times), self.coupon
        for iteration in range(50):
            present = flows * np.exp(-y * times)
            step = (present.sum() - price) / np.dot(times, present)
            y += step
            if abs(step) < 1e-13:
                log.debug("the yield converged after %d steps", iteration)
                break
        else:
            warnings.warn("the yield did not converge", RuntimeWarning, stacklevel=2)
        return y


class Swap(Instrument):
    def quote(self, curve, volatility):
        times = self.schedule()
        annuity = np.sum(np.diff(times, prepend=0) * curve(times))
        return (1 - curve(self.maturity)) / annuity


class Cap(Instrument):
    def __init__(self, maturity, strike):
        super().__init__(maturity, Frequency.QUARTERLY)
        self.strike = strike

    def quote(self, curve, volatility):
        times, total = self.schedule(), 0
        for begin, end in zip(times, times[1:]):
            rate, width = curve.forward(begin, end), volatility * math.sqrt(begin)
            d = math.log(rate / self.strike) / width + width / 2
            black = rate * STANDARD.cdf(d) - self.strike * STANDARD.cdf(d - width)
            total += (end - begin) * curve(end) * black
        return total


class Quote(NamedTuple):
    instrument: Instrument
    mid: float
    spread: float = 1e-3


MARKET = [
    Quote(Bond(1.0, 0.02), 0.021),
    Quote(Bond(10.0, 0.04, frequency=Frequency.ANNUAL), 0.036),
    Quote(Swap(2.0), 0.025, spread=5e-4),
    Quote(Swap(5.0), 0.031, spread=5e-4),
    Quote(Cap(5.0, strike=0.03), 0.024),
]


def loss(parameters):
    rates, volatility = parameters[:-1] / 100, parameters[-1]
    curve = Curve(PILLARS, rates)
    errors = np.fromiter(
        ((q.instrument.quote(curve, volatility) - q.mid) / q.spread for q in MARKET), float
    )
    prior = stats.norm(loc=0.25, scale=0.1).logpdf(volatility)
    return -stats.t.logpdf(errors, df=4).sum() - prior + np.square(np.diff(rates * 100, 2)).sum()


def start():
    return np.array([2.0, 2.2, 2.6, 3.0, 3.4, 0.3])
