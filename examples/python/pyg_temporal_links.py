"""Predicts which films a user will rate, from the ratings before that moment.

It reads a MovieLens file of userId,movieId,rating,timestamp, and tests on the latest tenth.

covey run -n 2 -- python pyg_temporal_links.py ratings.csv [EPOCHS]
"""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.nn import HeteroConv, SAGEConv

import covey
import covey.torch
from covey.pyg import LinkNeighborLoader

RATES, RATED_BY, WIDTH = ("user", "rates", "movie"), ("movie", "rev_rates", "user"), 32
epochs = int(sys.argv[2]) if len(sys.argv) > 2 else 2
rows = np.loadtxt(sys.argv[1], np.int64, delimiter=",", skiprows=1, usecols=(0, 1, 3))
rows = rows[rows[:, 2].argsort(kind="stable")]
edges = torch.tensor(np.stack([np.unique(ids, return_inverse=True)[1] for ids in rows.T[:2]]))
times = torch.tensor(rows[:, 2])

data = HeteroData()
data["user"].num_nodes, data["movie"].num_nodes = (edges.amax(1) + 1).tolist()
data[RATES].edge_index, data[RATES].time = edges, times
data[RATED_BY].edge_index, data[RATED_BY].time = edges.flip(0), times


def loader_of(span: slice, shuffle: bool) -> LinkNeighborLoader:
    return LinkNeighborLoader(
        data,
        [8],
        edge_label_index=(RATES, edges[:, span]),
        edge_label_time=times[span] - 1,
        time_attr="time",
        temporal_strategy="last",
        neg_sampling={"mode": "triplet", "amount": 1},
        batch_size=1024,
        shuffle=shuffle,
    )


class Model(torch.nn.Module):
    """A user is known by the films rated last, so the model serves new users too."""

    def __init__(self) -> None:
        super().__init__()
        self.movies = torch.nn.Embedding(data["movie"].num_nodes, WIDTH)
        torch.nn.init.normal_(self.movies.weight, std=0.1)
        self.layer = HeteroConv({kind: SAGEConv(WIDTH, WIDTH) for kind in (RATES, RATED_BY)})

    def forward(self, batch: Any) -> Tensor:
        """How far each rated film's score is above that of a random one."""
        users, movies = batch["user"], batch["movie"]
        inputs = {"user": torch.ones(users.num_nodes, WIDTH), "movie": self.movies(movies.n_id)}
        found = self.layer(inputs, batch.edge_index_dict)
        gaps = found["movie"][movies.dst_pos_index] - found["movie"][movies.dst_neg_index]
        margins: Tensor = (found["user"][users.src_index] * gaps).sum(1)
        return margins


cut = len(times) * 9 // 10
loader, test = loader_of(slice(cut), True), loader_of(slice(cut, None), False)
torch.manual_seed(0)
model = Model()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
averager = covey.torch.Averager(model, loader)


@covey.run
def train(state: covey.State) -> None:
    while loader.epoch < epochs:
        for batch in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.softplus(-model(batch)).mean()
            loss.backward()
            averager.average()
            optimizer.step()
            state.commit(loss)
    with torch.no_grad():
        wins = np.array([sum(int((model(batch) > 0).sum()) for batch in test)])
    covey.init().allreduce(wins)
    if covey.init().rank == 0:
        print(f"test AUC {wins[0] / (len(times) - cut):.3f}")


train(covey.State(model=model, optimizer=optimizer, loader=loader))
