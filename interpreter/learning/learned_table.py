"""A rule table expanded lazily from version spaces, so that no tree needs 2^D leaves."""

from __future__ import annotations

from collections.abc import Sequence

from doo.dsl.ir.domain import Action, Effect
from doo.interpreter.compiler.compiled_domain import CompiledDomain
from doo.interpreter.learning.effect_learner import EffectLearner
from doo.interpreter.learning.predictors import Predictor
from doo.interpreter.simulation.lazy_table import LazyTable
from doo.interpreter.simulation.transition_model import UNEXPANDED

MAX_VISITED_NODES = 5_000


class LearnedTable(LazyTable):
    def __init__(
        self,
        compiled_domain: CompiledDomain,
        learners: Sequence[EffectLearner],
        predictor: Predictor,
    ) -> None:
        super().__init__(compiled_domain)
        self.is_complete, self.is_learned = False, True
        self.predictor = predictor
        self._unexpanded_nodes: dict[int, tuple[EffectLearner, int, int]] = {}
        # Leaves that further evidence can change. A leaf with one effect is final.
        self._ambiguous_leaves: dict[EffectLearner, list[tuple[int, int, int]]] = {
            learner: [] for learner in learners
        }
        active: dict[Action, list[EffectLearner]] = {
            action: [] for action in compiled_domain.domain.actions
        }
        for learner in learners:
            if not _is_identity_effect(learner.query_cube(predictor, 0, 0)):
                active[learner.hypothesis.action].append(learner)
                self.invalidate_leaves(learner)
        for action, action_learners in active.items():
            roots = [
                (learner.hypothesis.attribute, self._add_unexpanded_node(learner, 0, 0))
                for learner in action_learners
            ]
            self.set_trees(action, roots)

    def expand_node(self, node: int) -> None:
        with self.lock:
            if node in self._unexpanded_nodes:
                self._build_node(node)

    def _build_node(self, node: int) -> None:
        learner, mask, bits = self._unexpanded_nodes[node]
        prediction = learner.query_cube(self.predictor, mask, bits)
        if isinstance(prediction, int):
            feature = learner.hypothesis.features[prediction.bit_length() - 1]
            if_false = self._add_unexpanded_node(learner, mask | prediction, bits)
            if_true = self._add_unexpanded_node(learner, mask | prediction, bits | prediction)
            self.rewrite_node(node, self.make_test_node(feature, if_false, if_true))
        else:
            self.rewrite_node(node, self.make_leaf_node(prediction))
            if len(prediction) != 1:
                self._ambiguous_leaves[learner].append((node, mask, bits))
        del self._unexpanded_nodes[node]

    def invalidate_leaves(self, learner: EffectLearner) -> None:
        """Mark as unexpanded the leaves that new observations of `learner` may have changed."""
        with self.lock:
            for node, mask, bits in self._ambiguous_leaves[learner]:
                self._unexpanded_nodes[node] = learner, mask, bits
                self.rewrite_node(node, UNEXPANDED)
            self._ambiguous_leaves[learner].clear()
            self._reward_values = None
        attribute = learner.hypothesis.attribute
        if attribute and attribute not in self.mutable_attributes and learner.may_change:
            self.mutable_attributes |= {attribute}

    def is_fully_known(self) -> bool:
        """Whether every signature has one effect. False past MAX_VISITED_NODES nodes."""
        with self.lock:
            if any(self._ambiguous_leaves.values()):
                return False
            for _ in range(MAX_VISITED_NODES):
                if not self._unexpanded_nodes:
                    return True
                learner = self._unexpanded_nodes[node := next(reversed(self._unexpanded_nodes))][0]
                self._build_node(node)
                if self._ambiguous_leaves[learner]:
                    break
        return False

    def _add_unexpanded_node(self, learner: EffectLearner, mask: int, bits: int) -> int:
        self._unexpanded_nodes[node := self.append_words(UNEXPANDED)] = learner, mask, bits
        return node

    def _bound_unexpanded_rewards(self, node: int, visited: int) -> set[int]:
        if node in self._unexpanded_nodes and visited > MAX_VISITED_NODES:
            return {
                effect.apply(0)
                for space in self._unexpanded_nodes[node][0].consistent_spaces
                for effect in space.effects
            }
        self.expand_node(node)
        return set()


def _is_identity_effect(prediction: list[Effect] | int) -> bool:
    return not isinstance(prediction, int) and len(prediction) == 1 and prediction[0].is_identity
