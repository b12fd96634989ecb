"""A few seeds of `support/soundness.py`, and a check that it detects wrong models."""

from collections import Counter

from doo.interpreter.api import learn
from doo.interpreter.validation import model_check
from doo.interpreter.validation.audit import AuditResult
from support import soundness


def test_random_trials_have_no_soundness_faults():
    totals = Counter()
    for seed in range(12):
        outcomes, faults, _ = soundness.run_trial(seed)
        assert faults == []
        totals.update(outcome for _, _, outcome in outcomes)
    assert totals["the best plan"] and totals["refuted in training"]
    assert totals["stopped by the audit"] and totals["a model with no wrong prediction"]


def test_without_the_audit_wrong_models_are_accepted(monkeypatch):
    for module in (learn, model_check):
        monkeypatch.setattr(module, "audit_model", lambda *_: AuditResult("proved", ""))
    faults = [fault for seed in range(3) for fault in soundness.run_trial(seed)[1]]
    assert any("outside" in fault and "is mispredicted" in fault for fault in faults)
