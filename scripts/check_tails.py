"""Count how often the kernels' normal and gamma variates fall in their far tails.

    python scripts/check_tails.py [DRAWS]

Each law gets 1e9 draws by default. The exit status is 1 if any count is implausible.
"""

import sys
from pathlib import Path

import numpy as np
from scipy import stats

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from probes import fill_variates

TAILS = 10.0 ** -np.arange(2, 10)
SHAPES = [0.05, 0.5, 1, 2.5, 50, 1e6]
BLOCK = 2**18
SMALLEST_P_VALUE = 1e-5  # for each of about a hundred counts


def tail_counts(df, law, blocks, key):
    lows, highs = law.ppf(TAILS), law.isf(TAILS)
    counts, sample = np.zeros((2, TAILS.size), int), np.empty(BLOCK)
    for block in range(blocks):
        fill_variates(key, block, df, sample)
        extremes = sample[(sample < lows[0]) | (sample > highs[0]), None]
        counts += (extremes < lows).sum(0), (extremes > highs).sum(0)
    return counts


def main(draws):
    blocks = -(-draws // BLOCK)
    # The kernels give a gamma variate G as the chi variate sqrt(2 G).
    laws = {"normal": (0.0, stats.norm())} | {f"gamma({a:g})": (2.0 * a, stats.chi(2 * a)) for a in SHAPES}
    print(f"{'expected':<20}" + "".join(f"{tail * blocks * BLOCK:>11,.0f}" for tail in TAILS) + "  least p")
    least = 1.0
    for seed, (name, (df, law)) in enumerate(laws.items()):
        key = np.random.default_rng(seed).bit_generator.random_raw(4)
        for side, counts in zip(("low", "high"), tail_counts(df, law, blocks, key), strict=True):
            p = min(stats.binomtest(c, blocks * BLOCK, t).pvalue for c, t in zip(counts, TAILS, strict=True))
            print(f"{name + ' ' + side:<20}" + "".join(f"{count:>11,}" for count in counts) + f"  {p:.3f}")
            least = min(least, p)
    return int(least < SMALLEST_P_VALUE)


if __name__ == "__main__":
    sys.exit(main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**9))
