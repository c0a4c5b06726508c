"""List scheduling: orders tasks so that independent ones fill the pipeline's latency."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evolith_hdl.small.tasks import Task, Term


def schedule_tasks(tasks: Sequence[Task], depth: int) -> Iterator[tuple[int, Task]]:
    """Yield each of `tasks` in execution order, with the number of idle clocks before it.

    A result can be read `depth` clocks after its last term. Each task's terms are reordered in place, so that
    those whose operands are ready first come first.
    """
    lengths = {task: sum(len(row.terms) for row in task.rows) for task in tasks}
    pending_counts = {task: len(task.dependencies) for task in tasks}
    readers: dict[Task, list[int]] = {task: [] for task in tasks}
    heights = dict.fromkeys(tasks, 0)
    for task_index, task in reversed(list(enumerate(tasks))):
        for dependency in task.dependencies:
            readers[dependency].append(task_index)
            heights[dependency] = max(heights[dependency], heights[task] + 1)
    ready_clocks: dict[object, int] = {}

    def get_ready_clock(term: Term) -> int:
        return ready_clocks.get(term.source, 0)

    def compute_earliest_start(task: Task) -> int:
        rows = (replace(row, terms=tuple(sorted(row.terms, key=get_ready_clock))) for row in task.rows)
        task.rows = sorted(rows, key=lambda row: get_ready_clock(row.terms[-1]))
        terms = (term for row in task.rows for term in row.terms)
        return max(get_ready_clock(term) - offset for offset, term in enumerate(terms))

    waiting = [(0, task_index) for task_index, task in enumerate(tasks) if not pending_counts[task]]
    ready: list[tuple[int, int]] = []
    clock = 0
    while waiting or ready:
        start = clock if ready else max(clock, waiting[0][0])
        while waiting and waiting[0][0] <= start:
            _, task_index = heapq.heappop(waiting)
            heapq.heappush(ready, (-heights[tasks[task_index]], task_index))
        task = tasks[heapq.heappop(ready)[1]]
        yield start - clock, task
        clock = start + lengths[task]
        ready_clocks[task] = clock - 1 + depth
        for task_index in readers[task]:
            pending_counts[tasks[task_index]] -= 1
            if not pending_counts[tasks[task_index]]:
                heapq.heappush(waiting, (compute_earliest_start(tasks[task_index]), task_index))
