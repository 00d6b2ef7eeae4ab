"""Takes the fields that LangGraph keeps out of checkpoints out of a run's chunks too."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from langgraph.types import Command

from .pipe import Fields
from .shape import Compiled, untracked_in


class Untracked:
    """Authors put secrets and connections in such fields, and serialising a chunk would use up a file or a cursor."""

    def __init__(self, graph: Compiled, *, with_subgraphs: bool) -> None:
        graphs = [("", graph), *(graph.get_subgraphs(recurse=True) if with_subgraphs else ())]
        #: By the nodes that lead to each graph.
        self._fields = {path: untracked_in(each) for path, each in graphs}

    def out_of(self, namespace: Sequence[str], mode: str, data: Fields) -> Fields:
        """A copy of a chunk of the graph in that namespace."""
        fields = self._fields.get("|".join(part.partition(":")[0] for part in namespace if ":" in part))
        if not fields:
            return data

        def tracked(state: Any) -> Any:
            if isinstance(state, list):
                return [tracked(each) for each in state]
            if isinstance(state, Command):
                return dataclasses.replace(state, update=tracked(state.update))
            # A state may be an instance of the author's own class.
            named = getattr(state, "__dict__", state)
            if not isinstance(named, dict) or not any(name in named for name in fields):
                return state
            return {name: value for name, value in named.items() if name not in fields}

        # In every other mode, the chunk's own fields hold the states and the updates.
        whole: Fields = tracked(data) if mode == "values" else {name: tracked(value) for name, value in data.items()}
        return whole
