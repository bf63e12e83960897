"""Print the polynomial coefficients used in fastcov/_kernels/base/elementary.py, highest power first."""

import mpmath as mp

mp.mp.dps = 60
TINY = mp.mpf("1e-20")  # the remainders are 0/0 at zero

# name: (the remainder to fit, its interval, the number of coefficients)
REMAINDERS = {
    "_LOG": (lambda z: (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z, [TINY, (3 - mp.sqrt(8)) ** 2], 7),
    "_EXP": (lambda r: (mp.expm1(r) - r) / r**2, [-mp.log(2) / 2, mp.log(2) / 2], 10),
}

if __name__ == "__main__":
    for name, (remainder, interval, count) in REMAINDERS.items():
        coefficients = mp.chebyfit(remainder, interval, count, asc=True)[::-1]
        print(f"{name} = {tuple(float(c) for c in coefficients)}")
