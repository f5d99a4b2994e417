"""Each method on every device of this machine, on simulated counts. It needs neither Scanpy nor any data.

    pip install torch numpy scipy pandas scikit-learn tqdm
    python benchmarks/gpu.py

`types_marked` counts the 30 simulated types that have a marker on the panel, so that a fast but wrong run shows.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from scipy import sparse

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from scfsfp import ICLFS, UDRN

N_CELLS, N_GENES, N_TYPES, MARKERS_EACH = 10_000, 3000, 30, 10
FITS = {
    "UDRN": lambda **shared: UDRN(**shared),
    "ICLFS": lambda **shared: ICLFS(**shared),
    "UDRN, paper recipe, 300 steps": lambda **shared: UDRN(recipe="paper", max_steps=300, **shared),
}


def simulate(rng):
    """Type `t` is marked by the genes from `t * MARKERS_EACH` on."""
    rates = np.tile(rng.lognormal(-2, 1, N_GENES), (N_TYPES, 1))
    rates[:, : N_TYPES * MARKERS_EACH] += 3 * np.eye(N_TYPES).repeat(MARKERS_EACH, axis=1)
    return sparse.csr_array(rng.poisson(rates[rng.integers(N_TYPES, size=N_CELLS)]).astype(np.float32))


if __name__ == "__main__":
    counts = simulate(np.random.default_rng(0))
    devices = ["cpu", *["cuda"] * torch.cuda.is_available(), *["mps"] * torch.backends.mps.is_available()]
    print("fit,device,seconds,speed_up,types_marked")
    for name, make in FITS.items():
        seconds = {}
        for device in devices:
            make(n_features=64, values="counts", device=device).set_params(max_steps=4).fit(counts[:200])  # warms up
            start = time.perf_counter()
            panel = make(n_features=64, values="counts", device=device).fit(counts).get_support(indices=True)
            seconds[device] = time.perf_counter() - start
            marked = len({*(panel // MARKERS_EACH)} & {*range(N_TYPES)})
            print(
                f'"{name}",{device},{seconds[device]:.1f},{seconds["cpu"] / seconds[device]:.1f},{marked}', flush=True
            )
