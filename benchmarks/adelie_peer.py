"""Time adelie's cross-validated elastic net. Run by `regression`, with the Python that has adelie.

Arguments: a .npz file with a standardised X and y, and the number of threads.
"""

import sys
import time

import numpy as np


def main() -> None:
    import adelie

    data = np.load(sys.argv[1])
    X = np.asfortranarray(data["X"])
    response = adelie.glm.gaussian(data["y"].astype(X.dtype))
    options = {"alpha": 0.5, "min_ratio": 1e-2, "lmda_path_size": 30, "progress_bar": False}
    times = []
    for threads in [1, int(sys.argv[2])] * 2:  # more threads can slow it, so it gets its best
        start = time.perf_counter()
        adelie.cv_grpnet(X, response, n_folds=5, seed=0, n_threads=threads, **options)
        times.append(time.perf_counter() - start)
    print(min(times))


if __name__ == "__main__":
    main()
