"""Regenerate `reports/study` and `reports/selection`. It takes some minutes.

python reports/make_studies.py
"""

import os
import shutil
import sys
from pathlib import Path

from ppl_em.cli.main import main

COMMANDS = [
    "study four_outcomes --truth theta=0.3 --sizes 10 20 40 160 --replications 400 "
    "--methods plain_em wald profile posterior --draws 500 --chains 2 --out reports/study",
    "select latent_class --classes 1-4 --starts 20 --lrt --loo --out reports/selection",
]

if __name__ == "__main__":
    os.chdir(Path(__file__).parents[1])
    for command in COMMANDS:
        if status := main(command.split()):
            sys.exit(status)
    # It serves to resume a run that was stopped. Kept, it would stand in for the next run's work.
    shutil.rmtree("reports/study/journal")
