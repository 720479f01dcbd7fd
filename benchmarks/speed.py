"""Every speed target, side by side with the peers, as one Markdown table.

    python benchmarks/speed.py [passes fits deaths posterior references starting threads memory]

The peers in the `peers` extra are used where they are installed, and mclust and poLCA where `Rscript` has them.
"""

import logging
import sys
import warnings

import races
import sampling
import small
from machine import describe

SECTIONS = [
    races.passes,
    races.fits,
    small.deaths,
    sampling.posterior,
    small.references,
    small.starting,
    races.threads,
    small.memory,
]


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(describe("nutpie", "scikit-learn", "hmmlearn", "stepmix", "mixle", "jax"))
    print("| what | ours | against | ratio | target |\n|---|--:|---|--:|--:|")
    by_name = {section.__name__: section for section in SECTIONS}
    for name in names or by_name:
        for what, ours, theirs, ratio, target in by_name[name]():
            print(
                f"| {what} | {ours} | {theirs} | {ratio:.1f} | {target}{', missed' * bool(ratio < target)} |",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
