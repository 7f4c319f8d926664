"""adelie's path, in an interpreter of its own, since it needs NumPy 1 and Python 3.12 at most.

It reads the name of a file of data, and then fits once for each further line.
"""

import sys

import numpy as np

if __name__ == "__main__":
    import adelie

    with np.load(name := input()) as data:
        X, y, alphas = np.asfortranarray(data["X"]), data["y"], data["alphas"]
    print("ready", flush=True)
    for line in sys.stdin:
        options = {"early_exit": False, "progress_bar": False, "n_threads": int(line)}
        state = adelie.grpnet(X, adelie.glm.gaussian(y), lmda_path=alphas, **options)
        np.save(name + ".npy", state.betas[-1].toarray()[0])
        print("done", flush=True)
