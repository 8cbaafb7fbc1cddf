"""Gradient descent for the small networks. Only a fit imports this, and with it torch."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import torch

from jobcast.jobs import Rows

WARM_UP_STEPS = 20


def descend(
    weights: Iterable[torch.Tensor],
    loss_of: Callable[[Rows], torch.Tensor],
    batches: Rows,
    learning_rate: float,
    weight_decay: float,
) -> None:
    """One step of AdamW for each row of `batches`. The learning rate rises, and then falls to zero."""
    optimiser = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)
    with _one_thread(), torch.enable_grad():
        for step, batch in enumerate(batches):
            warm_up_and_decay = min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / len(batches))
            optimiser.param_groups[0]["lr"] = learning_rate * warm_up_and_decay
            loss = loss_of(batch)
            optimiser.zero_grad()
            torch.autograd.backward(loss)
            optimiser.step()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Steps this small lose by more threads, and by the denormal numbers that tiny shares become."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
