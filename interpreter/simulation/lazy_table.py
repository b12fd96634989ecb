"""A thread-safe rule table whose nodes are expanded on demand.

Python code changes it under `lock`. Native code holds no lock, so each simulator runs on a private
copy of the words, which it updates between native calls.
"""

from __future__ import annotations

from threading import RLock

from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.compiler.memory import allocate_zeros, grow_array
from doo.interpreter.simulation.step_native import NODE_SIZE
from doo.interpreter.simulation.transition_model import RewardValues, RuleTable, TreeNode


class LazyTable(RuleTable):
    lock = RLock()  # class-wide, since the tables of one model share its version spaces

    def __init__(self, compiled_domain: CompiledDomain) -> None:
        super().__init__(compiled_domain)
        self.rewritten_nodes: list[int] = []  # an append-only log

    def rewrite_node(self, node: int, words: TreeNode) -> None:
        self.write_words(node, words)
        self.rewritten_nodes.append(node)

    def get_reward_values(self) -> RewardValues:
        with self.lock:
            return super().get_reward_values()


class TableCopy:
    """A table's words after the first `revision` entries of its `rewritten_nodes`."""

    def __init__(self, table: LazyTable) -> None:
        self.table, self.words, self.size = table, allocate_zeros("q", 0), 0
        self.revision = len(table.rewritten_nodes)
        self.update_words()

    def update_words(self) -> memoryview:
        table = self.table
        with table.lock:
            if len(self.words) < table.size:
                self.words = grow_array(self.words, len(table.words))
            self.words[self.size : table.size] = table.words[self.size : table.size]
            for node in table.rewritten_nodes[self.revision :]:
                self.words[node : node + NODE_SIZE] = table.words[node : node + NODE_SIZE]
            self.size, self.revision = table.size, len(table.rewritten_nodes)
        return self.words
