"""Sharing out work on chunks of runs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Chunk = TypeVar("Chunk")
Answer = TypeVar("Answer")


def in_parallel(work: Callable[[Chunk], Answer], chunks: Sequence[Chunk], threads: int) -> list[Answer]:
    if min(threads, len(chunks)) <= 1:
        return [work(chunk) for chunk in chunks]
    with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        return list(pool.map(work, chunks))
