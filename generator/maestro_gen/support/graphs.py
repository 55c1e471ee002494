"""Searches in a directed graph that maps each node to its successors. No recursion, since chains can be long."""

from collections.abc import Iterator


def find_cycles(graph: dict[str, list[str]]) -> Iterator[list[str]]:
    """Yield cycles that share no node, in linear time. There is at least one if `graph` has any."""
    finished: set[str] = set()
    for start in graph:
        path, depths, edges = [start], {start: 0}, [iter(graph[start])]
        reported_length = 0  # of the prefix of `path` that leads into a cycle already yielded
        while path and start not in finished:
            node = next(edges[-1], None)
            if node is None:
                edges.pop()
                del depths[path[-1]]
                finished.add(path.pop())
                reported_length = min(reported_length, len(path))
            elif depths.get(node, -1) >= reported_length:
                yield path[depths[node] :]
                reported_length = len(path)
            elif node in graph and node not in depths and node not in finished:
                depths[node] = len(path)
                path.append(node)
                edges.append(iter(graph[node]))


def find_shortest_path(graph: dict[str, list[str]], starts: list[str], goal: str) -> list[str]:
    """Return the nodes from one of `starts` to `goal`, or an empty list if there is no such path in `graph`."""
    predecessors: dict[str, str | None] = dict.fromkeys(starts)
    queue = list(predecessors)
    for node in queue:
        for successor in graph.get(node, ()):
            if successor not in predecessors:
                predecessors[successor] = node
                queue.append(successor)
    path = [goal] if goal in graph and goal in predecessors else []
    while path and (predecessor := predecessors[path[-1]]) is not None:
        path.append(predecessor)
    return path[::-1]
