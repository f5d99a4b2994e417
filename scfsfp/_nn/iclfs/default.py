"""ICLFS's default recipe, for single cells.

A gene's profile is its level in small clusters of cells. A network embeds two noisy views of it, under the spectral
contrastive loss (HaoChen et al. 2021). That loss sets the norms: long for a clear pattern that few genes share.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ..._core import log
from ..._core.cells import group_means
from ..._core.device import Noise, seeded_weights, to_device
from ..._core.graph import averaging_matrix, balanced_sample, draw_chances, k_means
from ..._design.method_interface import SelectionInput
from ..._design.structure import Structure
from ..training import Adam, ramp, replaying
from .paper import N_NEIGHBOURS
from .settings import Settings

MAX_CELLS = 5000
#: The mean of a cluster with this many cells counts half, since much of it is chance.
DOUBTFUL_SIZE = 5
#: Added to the variance of a gene's log counts, so that a gene with few counts stays weak.
VARIANCE_FLOOR = 0.05


def profiles(data: SelectionInput, genes: np.ndarray) -> np.ndarray:
    """Genes by clusters: the z-score of the gene's mean in the cluster.

    Counting noise averages out, so a profile is as strong as the share of the gene's variance that lies between the
    clusters. Clusters count almost equally, so the marker of a rare type is as strong as that of a common one.
    """
    rows = balanced_sample(data.structure.groups, MAX_CELLS, data.rng)
    values = data.cells.values[rows][:, genes].astype(np.float64)
    squares = values.power(2)
    floor = VARIANCE_FLOOR
    if data.cells.size_factors is None:
        floor = VARIANCE_FLOOR * data.cells.moments[1][genes] + 1e-30
    groups = data.structure.groups
    priorities = np.append(data.priorities.draw_weights(groups.max() + 1), 1)[groups[rows]]  # 1 without a label
    parts = []
    for clusters in clusterings(data.structure.targets[rows], groups[rows], data.rng):
        sizes = np.bincount(clusters)
        trust = sizes / (sizes + DOUBTFUL_SIZE)
        means = group_means(values, clusters)
        mean = trust @ means / trust.sum()
        variance = np.maximum((trust / sizes)[clusters] @ squares / trust.sum() - mean**2, 0)
        weights = trust * np.bincount(clusters, priorities) / sizes
        parts.append(np.sqrt(weights)[:, None] * (means - mean) / np.sqrt(variance + floor))
    return np.vstack(parts).T.astype(np.float32)


N_CLUSTERS = (16, 48)
#: Few cells get fewer clusters, which have this many cells on average.
MIN_MEAN_SIZE = 20
#: K-means overlooks a group with less than this share of the cells.
RARE_SHARE = 0.01


def clusterings(points: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """The labels or graph clusters, and then k-means at two sizes, in which each rare group stays a cluster."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    yield groups
    is_rare = sizes[groups] < RARE_SHARE * len(groups)
    for k in N_CLUSTERS:
        clusters = k_means(points, min(k, max(len(points) // MIN_MEAN_SIZE, 2)), rng)
        yield np.unique(np.where(is_rare, k + groups, clusters), return_inverse=True)[1]


def balanced_graph(structure: Structure) -> sparse.csr_array:
    """LGRC's graph of the cells, in which each group weighs the same, so that a rare type's marker is smooth too."""
    nearest = structure.partners[:, :N_NEIGHBOURS]
    return sparse.diags_array(draw_chances(structure.groups, 1)) @ averaging_matrix(nearest)


#: Only the strongest profiles are trained on, since a flat one teaches nothing. All are embedded.
N_TRAINED = 768
#: The standard deviation of the noise on a view. With less, a faint pattern counts as much as a clear one.
VIEW_NOISE = 0.8
HIDDEN_WIDTH = 64
EMBEDDING_WIDTH = 32


def train(
    profiles: np.ndarray,
    settings: Settings,
    recorded: Collection[int],
    rng: np.random.Generator,
    device: torch.device,
) -> Iterator[tuple[Tensor, Tensor]]:
    """The loss, and the embedding of each row of `profiles`, after each of the `recorded` steps."""
    noise = Noise(rng, device)
    x = to_device(profiles, device)
    trained = x[x.norm(dim=1).topk(min(N_TRAINED, len(x))).indices]
    size = min(settings.batch_size or len(trained), len(trained))
    with seeded_weights(rng):
        # With no biases and no normalisation, a flat profile has the norm 0, and a stronger one a larger norm.
        network = nn.Sequential(
            nn.Linear(x.shape[1], HIDDEN_WIDTH, bias=False),
            nn.LeakyReLU(0.2),
            nn.Linear(HIDDEN_WIDTH, EMBEDDING_WIDTH, bias=False),
        ).to(device)
    optimiser = Adam(network.parameters(), settings.learning_rate, settings.weight_decay)
    rates = to_device(np.array([ramp(at, settings.max_steps) for at in range(settings.max_steps)]), device)
    last_loss = x.new_zeros(())

    def step(batch: dict[str, Tensor]) -> None:
        views = trained.index_select(0, batch["genes"]).add(batch["noise"], alpha=VIEW_NOISE)
        loss = spectral_loss(*network(views))
        last_loss.copy_(loss.detach())
        loss.backward()
        optimiser.step(batch["rate"])

    with replaying(step, optimiser) as run:
        for at in log.progress(range(settings.max_steps), "contrasting genes"):
            genes = noise.permutation(len(trained))[:size]
            run({"genes": genes, "noise": noise.normal(2, size, x.shape[1]), "rate": rates[at]})
            if at + 1 in recorded:
                yield last_loss.clone(), network(x).detach()


def spectral_loss(anchors: Tensor, views: Tensor) -> Tensor:
    """`mean (a_i . v_j)² - 2 mean a_i . v_i`. The mean over all pairs comes from two small Gram matrices."""
    n = len(anchors)
    return ((anchors.T @ anchors) * (views.T @ views)).sum() / n**2 - 2 * (anchors * views).sum() / n
