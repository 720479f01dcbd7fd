"""How long a study of `four_outcomes` takes, with the start of any workers, once kernels are compiled and loaded.

python benchmarks/studies.py
"""

import sys
import time

from joblib.externals.loky import get_reusable_executor
from machine import describe
from ppl_em.models import four_outcomes

import ppl_em

# The methods, the replications, and the target in seconds on two cores.
CASES = [(["wald"], 1000, 10), (["wald", "posterior"], 200, 180)]


def main() -> int:
    print(describe())
    ppl_em.study(four_outcomes.model, replications=2, draws=10, jobs=1)
    print("| methods | replications | workers | seconds | target | coverage |\n|---|--:|---|--:|--:|---|")
    missed = False
    for methods, replications, target in CASES:
        for jobs in (None, 1):
            # Workers left from an earlier run would hide the cost of starting them.
            get_reusable_executor().shutdown(wait=True)
            begun = time.perf_counter()
            study = ppl_em.study(
                four_outcomes.model, truth={"theta": 0.3}, replications=replications, methods=methods, jobs=jobs
            )
            seconds = time.perf_counter() - begun
            coverage = ", ".join(f"{share:.1%}" for share in study.table["coverage"])
            cells = [", ".join(methods), f"{replications:,}", jobs or "default", f"{seconds:.1f}", target, coverage]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            missed |= jobs is None and seconds > target
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
