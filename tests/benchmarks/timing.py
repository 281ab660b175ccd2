"""Timing that stands a noisy machine: CPU time, rivals taking turns, the best of several rounds."""

import time


def best_cpu_seconds(*rivals, rounds=3):
    """For each function, the least CPU time of one call."""
    best = [float("inf")] * len(rivals)
    for _ in range(rounds):
        for index, rival in enumerate(rivals):
            start = time.process_time()
            rival()
            best[index] = min(best[index], time.process_time() - start)
    return best
