"""One of torchrun's ranks, which writes down what it gets of a graph."""

import json
import sys
from pathlib import Path

import torch.distributed

from graph_support import days_of, graph

data = graph()
loader = data.loader(size=5, batch_size=4)
torch.distributed.init_process_group("gloo")
seen = {
    "length": len(loader),
    "days": days_of(loader),
    "steps": [step["nodes"].tolist() for step in data.steps(size=5)],
    "drawn": data.subgraph(9)[0].tolist(),
}
Path(sys.argv[1], f"{torch.distributed.get_rank()}.json").write_text(json.dumps(seen))
torch.distributed.destroy_process_group()
