"""A two-optimiser family with a lazy regulariser, run through the real loop. Writes each rank's weights."""

import math
import sys
from pathlib import Path

import torch
from torch import nn

from mvh_models.config import RunSettings, build
from mvh_models.engine.loop import Trainer
from mvh_models.engine.run_folder import RunFolder
from mvh_models.engine.runtime import start_runtime
from mvh_models.family import Losses, Phase, Stage
from mvh_models.io.tensors import write_tensors


class Points:
    def __len__(self):
        return 5

    def draw(self, index, rng, stage):
        return str(index), torch.tensor(rng.normal(index, 1, (2, 2))).float()


class ToyGan(nn.Module):
    def __init__(self):
        super().__init__()
        self.generator, self.critic = nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))

    def stages(self, steps):
        def optimizers():
            return {name: torch.optim.SGD(part.parameters(), 0.1, momentum=0.5) for name, part in self.named_children()}

        phases = (
            Phase("fool", lambda x, _: Losses({"g": self.judge(self.generator(x[:, 0]), -1)}), "generator"),
            Phase("tell", self.tell, "critic"),
            Phase("r1", self.r1, "critic", every=3),
        )
        return [Stage("gan", steps, optimizers, phases, lambda progress: 1 - progress)]

    def judge(self, points, sign):
        return nn.functional.softplus(sign * self.critic(points)).mean()

    def tell(self, x, step):
        return Losses({"fake": self.judge(self.generator(x[:, 0]).detach(), 1), "real": self.judge(x[:, 1], -1)})

    def r1(self, x, step):
        real = x[:, 1].clone().requires_grad_()
        logits = self.critic(real)
        (slope,) = torch.autograd.grad(logits.sum(), real, create_graph=True)
        return Losses({"r1": slope.square().sum(1).mean() + 0 * logits.sum()})


def main(out):
    settings = build(RunSettings, {"model.name": "toy", "train.steps": 7, "train.batch_size": 5, "train.log_every": 1})
    with start_runtime("fp32") as runtime:
        torch.manual_seed(0)
        gan = ToyGan()
        Trainer(gan, settings, runtime, RunFolder(out), None, lambda *_: None).train(Points(), [], math.inf)
        write_tensors(out / f"rank-{runtime.rank}-of-{runtime.ranks}", gan.state_dict())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
