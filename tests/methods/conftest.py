from functools import partial

import numpy as np
import pytest
import torch
from atlases import SIZE, simulate

from scfsfp._core.device import Noise
from scfsfp._core.matrix import Matrix
from scfsfp._core.values import find_scale
from scfsfp.methods.pose import pose
from scfsfp.methods.sampling import draw_sample
from scfsfp.methods.structure import StructureSettings
from scfsfp.panel.rules import Rules


@pytest.fixture
def noise():
    return Noise(np.random.default_rng(0), torch.device("cpu"))


@pytest.fixture
def normal(rng):
    """Makes tensors in double precision, so that two forms of an equation agree closely."""
    return lambda *shape: torch.from_numpy(rng.standard_normal(shape))


@pytest.fixture
def posed():
    """Makes the atlas's problem, with a new generator each time."""

    def make(*, labelled=False):
        adata, rng = simulate(), np.random.default_rng(0)
        labels = adata.obs["type"].cat.codes.to_numpy(int) if labelled else None
        sample = draw_sample(Matrix(adata.X), partial(find_scale, values="auto"), 1000, rng, labels=labels)
        return pose(sample, Rules(SIZE, adata.var_names), StructureSettings(), rng, torch.device("cpu"))

    return make
