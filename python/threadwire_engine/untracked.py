"""Takes the fields that LangGraph keeps out of checkpoints out of a run's chunks too."""

from typing import Any

from .pipe import Fields
from .plain import plain
from .shape import Compiled, graphs_in, untracked_in


class Untracked:
    """Authors put secrets and connections in such fields, and serialising a chunk would use up a file or a cursor."""

    def __init__(self, root: Compiled) -> None:
        self._of_root = set(untracked_in(root))
        #: Graphs hand their state to each other, so the name of any graph's untracked field counts in all of them.
        self._of_all = {name for graph in graphs_in(root) for name in untracked_in(graph)}

    def add(self, graph: object) -> None:
        """LangGraph cannot list every graph that a function invokes, so each graph is also added as it starts."""
        self._of_all.update(untracked_in(graph))

    def out_of(self, mode: str, data: Fields, *, is_root: bool = False) -> Fields:
        """A copy of a chunk of the root graph, or of a subgraph."""
        if not self._of_all:
            return data
        # Inputs and outputs can hold a state at any depth, as in a `Send` or a `Command`.
        if mode in ("tasks", "events"):
            return {name: plain(value, without=self._of_all) for name, value in data.items()}
        fields = self._of_root if is_root else self._of_all

        def tracked(state: Any) -> Any:
            if isinstance(state, list):
                return [tracked(each) for each in state]
            # A state may be an instance of the author's own class.
            named = getattr(state, "__dict__", state)
            if not isinstance(named, dict) or fields.isdisjoint(named):
                return state
            return {name: value for name, value in named.items() if name not in fields}

        whole: Fields = tracked(data) if mode == "values" else {name: tracked(value) for name, value in data.items()}
        return whole
