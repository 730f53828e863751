"""Fits the whitening transform that ships with the classic pack, on the calibration split only.

The file contains the mean frequency of each LBP code, and the within-person variation of those frequencies.
"""

import argparse

import numpy as np

from benchmarks.common.classic_faces import load_crops
from benchmarks.common.reporting import print_table
from models.arrays import Floats
from models.descriptors.pca import fit_whitening
from streamer.packs.classic.features import WHITENING_PATH

CFP_WEIGHT = 3  # CFP has the only profile faces, and few people.


def fit_classic_whitening() -> dict[str, Floats]:
    """Return the whitening parameters by name."""
    tables = [load_crops("lfw"), load_crops("lfw", degraded=True), *[load_crops("cfp")] * CFP_WEIGHT]
    tables = [table.select_rows(table.is_calibration) for table in tables]
    person_names = [path.partition("/")[0] for table in tables for path in table.portrait_paths]
    descriptors = np.vstack([table.compute_lbp_descriptors() for table in tables])
    return fit_whitening(descriptors, np.unique(person_names, return_inverse=True)[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the shipped file")
    options = parser.parse_args()
    arrays = fit_classic_whitening()
    if options.write:
        np.savez(WHITENING_PATH, allow_pickle=False, **arrays | {"whole": arrays["whole"].astype(np.float16)})
    print_table(["Array", "Shape"], [[name, array.shape] for name, array in arrays.items()])


if __name__ == "__main__":
    main()
