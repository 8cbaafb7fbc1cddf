"""PRIONN's three networks, which read a job's script and nothing else.

The paper gives two convolutions for each CNN, and no sizes or loss. Here each network is a classifier over
log-spaced bins, and the convolutions are strided so that a retraining takes seconds on a CPU.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from jobcast.errors import JobcastError
from jobcast.features.history import Examples, History, Queries
from jobcast.features.scripts import EMBEDDINGS, SIDE, Images, character_pixels, script_images
from jobcast.models.contract import Model, RefitSchedule
from jobcast.models.networks.bins import BINS, Bins, soft_labels
from jobcast.prediction import Prediction
from jobcast.targets import Target

BATCH = 32
HIDDEN = 128
MIN_STEPS = 8
MAX_NEW_JOBS = 500

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
# One thread: the networks are too small to gain from more, and sums then come out the same on any machine.
torch.set_num_threads(1)
torch.backends.cudnn.deterministic = True


class Network(Model):
    """A fit goes on from the last one, for `epochs` passes' worth of the jobs that are new since then.

    Half of each batch is drawn from those new jobs and half from the whole window, so that the network
    learns today's scripts without forgetting last week's.
    """

    refit_schedule = RefitSchedule(every=10, window=500)
    defaults: ClassVar = {"embedding": "word2vec", "epochs": 12, "learning_rate": 0.002}

    _pixels: torch.Tensor
    _layers: nn.Module
    _bins: Bins
    _learned_until: float

    def __init__(self, target: Target, seed: int = 0, options: Mapping[str, Any] | None = None) -> None:
        super().__init__(target, seed, options)
        if self.options["embedding"] not in EMBEDDINGS:
            choices = ", ".join(EMBEDDINGS)
            raise JobcastError(
                f"There is no embedding {self.options['embedding']!r}. Choose from: {choices}."
            )

    @staticmethod
    @abstractmethod
    def _reader(channels: int) -> tuple[list[nn.Module], int]:
        """The layers that read an image, and how many numbers they give."""

    def _start(self, pixels: Any) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            reader, width = self._reader(pixels.shape[1])
            head = [nn.Linear(width, HIDDEN), nn.LayerNorm(HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, BINS)]
        self._layers = nn.Sequential(*reader, *head).to(DEVICE)
        self._pixels = torch.from_numpy(pixels).to(DEVICE)
        self._learned_until = -math.inf

    def _logits(self, images: Images) -> torch.Tensor:
        pixels = nn.functional.embedding(torch.from_numpy(images).to(DEVICE).int(), self._pixels)
        logits: torch.Tensor = self._layers(pixels.permute(0, 3, 1, 2))
        return logits

    def _fit(self, examples: Examples, history: History) -> None:
        images = script_images(examples.queries.jobs.script)
        if not self.fitted:
            self._start(character_pixels(self.options["embedding"], images, self.seed))
        new = int((examples.end > self._learned_until).sum())
        if not new:
            return
        labels = torch.from_numpy(soft_labels(self.target, examples.amounts)).float().to(DEVICE)
        steps = max(MIN_STEPS, math.ceil(self.options["epochs"] * min(new, MAX_NEW_JOBS) / BATCH))
        draw = np.random.default_rng([self.seed, abs(int(examples.end[-1]))]).integers
        optimiser = torch.optim.Adam(self._layers.parameters(), fused=True)
        for step in range(steps):
            # Rising, since a new optimiser's first steps are large and blind; falling, so that it settles.
            warm_up_and_decay = min((step + 1) / 3, 1, 2 * (steps - step) / steps)
            optimiser.param_groups[0]["lr"] = self.options["learning_rate"] * warm_up_and_decay
            batch = (
                len(examples)
                - 1
                - np.append(draw(new, size=BATCH // 2), draw(len(examples), size=BATCH // 2))
            )
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(self._logits(images[batch]), labels[torch.from_numpy(batch)])
            torch.autograd.backward(loss)
            optimiser.step()
        self._bins = Bins.fit(self.target, examples.amounts)
        self._learned_until = float(examples.end[-1])

    def _predict(self, queries: Queries, history: History) -> Prediction:
        # A script at a time: in a batch, the last digits would depend on the other jobs in it.
        scripts = {script: number for number, script in enumerate(dict.fromkeys(queries.jobs.script))}
        with torch.inference_mode():
            logits = torch.cat([self._logits(script_images([script])) for script in scripts])
        answers = self._bins.prediction(logits.double().softmax(dim=1).cpu().numpy())
        return answers.take(np.array([scripts[script] for script in queries.jobs.script]))

    def _save(self, folder: Path) -> dict[str, Any]:
        arrays: dict[str, Any] = {
            name: part.cpu().numpy() for name, part in self._layers.state_dict().items()
        }
        np.savez(folder / "network.npz", pixels=self._pixels.cpu().numpy(), bins=self._bins.values, **arrays)
        return {"learned_until": self._learned_until}

    def _load(self, folder: Path, state: dict[str, Any]) -> None:
        with np.load(folder / "network.npz") as arrays:
            self._start(arrays["pixels"])
            self._bins = Bins.of_values(arrays["bins"])
            self._layers.load_state_dict(
                {name: torch.from_numpy(arrays[name]) for name in self._layers.state_dict()}
            )
        self._learned_until = state["learned_until"]


class Cnn2d(Network):
    name = "cnn2d"

    @staticmethod
    def _reader(channels: int) -> tuple[list[nn.Module], int]:
        first, second = (
            nn.Conv2d(channels, 16, 4, stride=2, padding=1),
            nn.Conv2d(16, 32, 3, stride=2, padding=1),
        )
        return [first, nn.ReLU(), second, nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()], 32 * (SIDE // 8) ** 2


class Cnn1d(Network):
    name = "cnn1d"

    @staticmethod
    def _reader(channels: int) -> tuple[list[nn.Module], int]:
        first, second = (
            nn.Conv1d(channels, 16, 16, stride=4, padding=6),
            nn.Conv1d(16, 32, 9, stride=4, padding=4),
        )
        layers = [nn.Flatten(2), first, nn.ReLU(), second, nn.ReLU(), nn.MaxPool1d(4), nn.Flatten()]
        return layers, 32 * SIDE * SIDE // 64


class Mlp(Network):
    name = "mlp"

    @staticmethod
    def _reader(channels: int) -> tuple[list[nn.Module], int]:
        return [
            nn.Flatten(),
            nn.Linear(channels * SIDE * SIDE, HIDDEN),
            nn.LayerNorm(HIDDEN),
            nn.ReLU(),
        ], HIDDEN
