"""Gathers the films that several threads ask about into batches for the devices."""

import collections
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np

# Maps a batch of images (N, S, S) to a result for each.
type Program[Result] = Callable[[np.ndarray], Sequence[Result]]


class Batcher[Result]:
    """Maps one image to its result, in a batch with those that other threads are waiting for.

    No thread waits for a batch to fill. Every batch is padded to one size, so that the same
    compiled program computes a film, whichever others are beside it.

    Args:
        programs: one that is listed several times may run that many batches at once.
    """

    def __init__(self, programs: Sequence[Program[Result]], batch_size: int) -> None:
        self._batch_size = batch_size
        self._idle = queue.SimpleQueue[Program[Result]]()
        for program in programs:
            self._idle.put(program)
        self._waiting = collections.OrderedDict[Future[Result], np.ndarray]()
        self._lock = threading.Lock()

    def __call__(self, image: np.ndarray) -> Result:
        """Returns the result of one `image` (S, S). It may be called from several threads."""
        own = Future[Result]()
        with self._lock:
            self._waiting[own] = image
        program = self._idle.get()
        try:
            if batch := self._take_batch(own):
                self._run(program, batch)
        finally:
            self._idle.put(program)
        return own.result()

    def _take_batch(self, own: Future[Result]) -> dict[Future[Result], np.ndarray]:
        """Takes the caller's image and the oldest others, or none if it is in a batch already."""
        with self._lock:
            if own not in self._waiting:
                return {}
            batch = {own: self._waiting.pop(own)}
            while self._waiting and len(batch) < self._batch_size:
                batch.update([self._waiting.popitem(last=False)])
            return batch

    def _run(
        self,
        program: Program[Result],
        batch: dict[Future[Result], np.ndarray],
    ) -> None:
        images = list(batch.values())
        padding = [np.zeros_like(images[0])] * (self._batch_size - len(images))
        try:
            results = program(np.stack(images + padding))
        except BaseException as error:  # Each caller raises it, and none is left waiting.
            for future in batch:
                future.set_exception(error)
        else:
            for future, result in zip(batch, results, strict=False):
                future.set_result(result)
