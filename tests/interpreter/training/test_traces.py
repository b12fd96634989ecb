"""Learning from traces: accepted and rejected input, and agreement of both readers."""

import json
import os
import random
import re
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import doo as toolkit
from doo.interpreter.learning.agent import TrainingStatistics
from doo.interpreter.training import traces
from doo.interpreter.training.trace_packing import BoundedMemo
from support import reference
from support.manual import read_page
from support.paths import FIXTURES
from support.random_domains import generate_domain
from support.trace_generation import (
    HEADER,
    build_records,
    encode_plain_objects,
    generate_transitions,
    remove_rules,
    write_trace,
)

MUTANTS = int(os.environ.get("DOO_TRACE_MUTANTS", 400))
ROOM = """
enum Tint { red, grün }
class Robot { x, y: int, tint: Tint = red, lit: bool = false }
class Wall { x, y: int }
predicate Blocked(me: Robot) = exists Wall at me + (1, 0)
action Step(n in 1..2)
action Switch
terminal exists r: Robot where r.x > 7
"""
START = '{"state": {"Robot": [[1, 1, "red", false]], "Wall": [[3, 1], [0, 0]]}}'


@cache
def load_room(rewards=""):
    return toolkit.load_text(ROOM + rewards, "room.doo")


def format_step(robot='[2, 1, "red", false]', action='"Step(1)"', extra_fields=', "reward": -1'):
    return f'{{"action": {action}, "next": {{"Robot": [{robot}]}}{extra_fields}}}'


def learn_lines(directory, *lines, domain=None, **options):
    path = directory / "t.jsonl"
    path.write_text("\n".join([json.dumps(HEADER), *lines]), encoding="utf-8")
    return toolkit.learn(domain or load_room(), traces=path, **options)


@pytest.fixture(params=["python", "native"])
def reader(request, monkeypatch):
    use_native(monkeypatch, request.param == "native")


REPLAY_RECORDS = traces.TraceLearner._replay_records


def defer_every_record(learner, words):
    return learner._cursor.line_count


def use_native(monkeypatch, is_enabled):
    replay = REPLAY_RECORDS if is_enabled else defer_every_record
    monkeypatch.setattr(traces.TraceLearner, "_replay_records", replay)
    monkeypatch.setattr(traces, "DEFERRED_STATE_COUNT", 0)


def get_observations(model):
    return [learner.observations for learner in model.effect_learners + model.reward_learners]


def test_a_recorded_trace_matches_the_reference_and_reproduces_the_model(doo):
    first = doo("learn", "doors.doo", "--learn-rewards", "--record", "t.jsonl", "--json")
    replayed = doo("learn", "doors.doo", "--learn-rewards", "--traces", "t.jsonl", "--json")
    assert first.status == replayed.status == 0 and first.out == replayed.out
    domain = toolkit.load("doors.doo")
    header, start, *steps = map(json.loads, Path("t.jsonl").read_text().splitlines())
    objects = domain.get_problem("room").sample_objects(random.Random(0))
    assert (header, start) == (HEADER, {"state": encode_plain_objects(domain, objects)})
    assert len(steps) >= json.loads(first.out)["steps"] > 5
    state = start["state"]
    for record in steps:
        if "state" in record:
            objects = domain.get_problem("room").sample_objects(random.Random(0))
            state = record["state"]
            continue
        action = next(a for a in domain.actions if a.name == record["action"])
        objects, reward, _ = reference.step(domain, objects, action)
        state = state | record["next"]
        assert (state, record["reward"] * 10**9) == (encode_plain_objects(domain, objects), reward)


def test_a_version_1_trace_trains_a_domain_without_rules(tmp_path):
    ruleless_domain = toolkit.load_text(remove_rules(toolkit.load(FIXTURES / "corridor.doo")))
    learned = toolkit.learn(ruleless_domain, traces=FIXTURES / "corridor-1.jsonl")
    assert not any(t.conjunctive for h in ruleless_domain.hypotheses for t in h.effect_types)
    assert [(test.length, test.reward) for test in learned.tests] == [(9, 2)]


@pytest.mark.parametrize(
    "lines",
    [
        [START, format_step()],
        [START, "", "  \t", format_step() + "\r", ""],
        [START, format_step('{"lit": false, "tint": "red", "y": 1, "x": 2}')],
        [
            START,
            format_step(
                "[2.0, 1, 0, 0]", action="0", extra_fields=', "reward": -1.0, "truncated": true'
            ),
        ],
        [
            START,
            format_step(
                action='"Step( 1 )"', extra_fields=', "reward": -10e-1, "terminated": false'
            ),
        ],
        [START, '{"reward":-1,"next":{"Robot":{"x":2,"y":1,"tint":"red","lit":false}},"action":0}'],
        [format_step()[:-1] + ", " + START[1:]],
    ],
)
def test_equivalent_step_encodings_give_one_model(tmp_path, reader, lines):
    learned = learn_lines(tmp_path, *lines, *lines)
    assert (learned.episodes, learned.steps, learned.unknown) == (2, 2, 1)
    objects = json.loads(START)["state"]
    after = toolkit.predict(learned.model, objects, "Step(1)")
    assert after.objects["Robot"] == [{"x": 2, "y": 1, "tint": "red", "lit": False}]
    assert after.reward == -1


def test_concatenated_traces_with_bom_and_crlf_are_read(tmp_path, reader):
    text = "\ufeff" + "\r\n".join([json.dumps(HEADER), START, format_step(), ""])
    (tmp_path / "a b.jsonl").write_text(2 * text, encoding="utf-8", newline="")
    assert toolkit.learn(load_room(), traces=[tmp_path / "a b.jsonl"] * 2).steps == 4


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (format_step('[2, 1, "blue", false]'), r'next.Robot\[0\].tint: there is no Tint "blue"'),
        (format_step('[2.5, 1, "red", false]'), r"next.Robot\[0\].x: 2.5 is not a whole number"),
        (format_step('[true, 1, "red", false]'), r"next.Robot\[0\].x: true is not a whole number"),
        (format_step('[2, 1e999, "red", false]'), r"next.Robot\[0\].y: .* is not a whole number"),
        (format_step('[2, 1, "red", 2]'), r"next.Robot\[0\].lit: 2 is not true or false"),
        (format_step('[2, NaN, "red", null]'), "this is not JSON: invalid character"),
        (format_step("[2, 1]"), r"next.Robot\[0\]: .* in order: x, y, tint, lit"),
        (format_step('{"x": 2, "y": 1, "tint": "red"}'), r"next.Robot\[0\].lit: it is missing"),
        (format_step('{"x": 2, "x": 2, "y": 1, "lit": false}'), '"x" is given twice'),
        (format_step('{"x": 2, "y": 1, "tin": 0, "lit": false}'), r"next.Robot\[0\]: .* mean tint"),
        (format_step(""), "next.Robot: a step cannot take the number of objects from 1 to 0"),
        (format_step().replace("Robot", "robot"), "next: there is no class .* mean Robot"),
        (format_step(action='"Step(3)"'), 'action: there is no action "Step'),
        (format_step(action="3"), "action: 3 is not .* from 0 to 2"),
        (format_step(action="-1"), "action: -1 is not"),
        (format_step(extra_fields=', "reward": "-1"'), 'reward: "-1" is not a number'),
        (format_step(extra_fields=', "reward": 1e10'), "reward: .* is not a number within"),
        (format_step(extra_fields=', "reward": true'), "reward: true is not a number"),
        (format_step(extra_fields=', "reward": -1, "reward": -1'), '"reward" is given twice'),
        (
            format_step('[2, 1, "red", false]], "Robot": [[2, 1, "red", false]'),
            '"Robot" is given twice',
        ),
        (
            format_step('{"x": 2, "x": 2, "y": 1, "tint": "red", "lit": false}'),
            '"x" is given twice',
        ),
        (
            format_step(extra_fields=', "rewards": -1'),
            'there is no field "rewards"; did you mean reward',
        ),
        (
            format_step(extra_fields=', "reward": -1, "terminated": "no"'),
            "terminated: .* not true or false",
        ),
        ('{"action": "Switch"}', "next: it is missing"),
        ('{"next": {}}', "action: it is missing"),
        ('{"state": []}', r"state: \[...\] is not objects by class"),
        (format_step()[:-9], "this is not JSON: .* on a single line"),
        (format_step() + ",", "this is not JSON: trailing characters"),
        ("[]", "a line holds one record"),
        ("[" * 100_000, "it is nested too deeply"),
        (format_step(action="9" * 5000), "a number has too many digits"),
        ('{"format": "doo-trace", "version": 2}', "version: it is 2, and this doo reads 1"),
    ],
    ids=lambda text: text[:60],
)
def test_a_bad_record_is_named_by_line_and_field(tmp_path, reader, line, message):
    with pytest.raises(toolkit.DooError, match=rf"t.jsonl:5:\d+: error\[bad-record\]: {message}"):
        learn_lines(tmp_path, START, format_step(), START, line)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "a trace starts with the line"),
        (START.encode(), "a trace starts with the line"),
        (json.dumps(HEADER).encode(), "the trace has no steps"),
        (f"{json.dumps(HEADER)}\n{format_step()}".encode(), "state: it is missing"),
        (f"{json.dumps(HEADER)}\r{START}\r".encode(), "not in CR alone"),
        (json.dumps(HEADER).encode("utf-16"), "this is UTF-16"),
        (b"\x1f\x8b\x08", "this is compressed"),
        (b'{"format": "doo-model"}', '"doo-model" is not "doo-trace"'),
        (b'{"\x1b[2J": 1}', "not JSON"),
        (b" " * 300, "longer than the limit of 200 bytes"),
    ],
)
def test_a_non_trace_file_is_rejected(doo, monkeypatch, content, message):
    monkeypatch.setattr("doo.dsl.support.limits.TRACE_LINE_BYTES", 200)
    Path("room.doo").write_text(ROOM, encoding="utf-8")
    Path("t.jsonl").write_bytes(content)
    status, out, err = doo("learn", "room.doo", "--traces", "t.jsonl", "--out", "model.json")
    assert (status, out) == (1, "") and message in err and "\x1b" not in err
    assert not Path("model.json").exists()


def test_two_outcomes_of_one_step_are_shown_side_by_side(tmp_path, reader):
    with pytest.raises(toolkit.DooError) as caught:
        learn_lines(
            tmp_path,
            START,
            format_step(),
            START,
            format_step(),
            START,
            format_step('[1, 1, "red", false]'),
        )
    text = str(caught.value)
    assert re.search(r"\(1\) \S*t.jsonl:3: .*\n.*\(2\) \S*t.jsonl:7: ", text)
    assert re.search(r"Robot.x +1 -> 2 +1 -> 1\n", text)
    assert "One state and action had two outcomes" in text and "Wall[" not in text


def test_a_missing_predicate_shows_how_the_states_differ(tmp_path, reader):
    other = START.replace("[0, 0]", "[1, 2]")
    with pytest.raises(toolkit.DooError) as caught:
        learn_lines(tmp_path, START, format_step(), other, format_step('[1, 1, "red", false]'))
    assert re.search(r"Wall\[1\] +x = 0, y = 0 +x = 1, y = 2\n", str(caught.value))
    assert "two outcomes" not in str(caught.value)


def test_rewards_are_learned_checked_or_ignored(tmp_path, reader):
    lines = [START, format_step(), START, format_step(extra_fields=', "reward": -2')]
    with pytest.raises(toolkit.DooError, match=r"Step\(1\): reward cannot explain"):
        learn_lines(tmp_path, *lines)
    with pytest.raises(toolkit.DooError, match=r"t.jsonl:5: Step\(1\) earned -2, .* gives -1"):
        learn_lines(tmp_path, *lines, domain=load_room("reward { -1 }"))
    for domain in (load_room(), load_room("reward { -1 }")):
        assert learn_lines(tmp_path, *lines, domain=domain, learn_rewards=False).steps == 2
    assert not learn_lines(tmp_path, START, format_step(extra_fields="")).model.learns_rewards


def test_termination_in_a_nonterminal_state_is_an_error(tmp_path, reader):
    terminated_step = format_step(extra_fields=', "reward": -1, "terminated": true')
    with pytest.raises(toolkit.DooError, match=r"t.jsonl:5: the episode terminated, but neither"):
        learn_lines(tmp_path, START, format_step(), START, terminated_step)


@pytest.mark.parametrize("condition", ["goal", "terminal"])
def test_a_false_terminated_flag_at_an_ending_is_an_error(tmp_path, reader, condition):
    domain = toolkit.load_text(ROOM.replace("terminal", condition).replace("> 7", "> 1"))
    lines = [
        START,
        format_step(),
        START,
        format_step(extra_fields=', "reward": -1, "terminated": true'),
        START,
    ]
    assert learn_lines(tmp_path, *lines, domain=domain).steps == 2
    with pytest.raises(
        toolkit.DooError, match=rf"t.jsonl:7: `terminated` is false.* `{condition}`"
    ):
        learn_lines(
            tmp_path, *lines, format_step(extra_fields=', "terminated": false'), domain=domain
        )


def predict_reward(model, action="Step(1)"):
    prediction = toolkit.predict(model, json.loads(START)["state"], action)
    return prediction and prediction.reward


def test_steps_without_a_reward_do_not_discard_the_other_rewards(tmp_path, reader):
    unrewarded = [
        START,
        format_step(extra_fields=""),
        START,
        format_step(action="1", extra_fields=""),
    ]
    learned = learn_lines(
        tmp_path, *unrewarded, START, format_step(extra_fields=', "reward": 7'), *unrewarded
    )
    assert (learned.steps, predict_reward(learned.model)) == (5, 7)
    assert predict_reward(learned.model, "Step(2)") is None


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(("rewards", "expected"), [("", -1), ("reward { 3 }", 3)])
def test_learn_rewards_false_omits_the_rewards_of_the_initial_model(
    tmp_path, is_saved, rewards, expected
):
    lines, path = [START, format_step(extra_fields=', "reward": 7')], tmp_path / "model.json"
    model = learn_lines(tmp_path, *lines, out=path).model
    lines = [START, format_step(action="1", extra_fields=', "reward": 8')]
    options = {"domain": load_room(rewards), "model": path if is_saved else model}
    resumed = learn_lines(tmp_path, *lines, learn_rewards=False, **options).model
    assert [predict_reward(resumed, f"Step({n})") for n in (1, 2)] == [expected] * 2
    assert (predict_reward(model), predict_reward(model, "Step(2)")) == (7, None)


def test_the_first_reward_may_be_in_a_later_trace(tmp_path, reader):
    paths = [
        write_trace(
            tmp_path / name,
            [HEADER, json.loads(START), json.loads(format_step(extra_fields=extra_fields))],
        )
        for name, extra_fields in [("a.jsonl", ""), ("b.jsonl", ', "reward": 7')]
    ]
    assert predict_reward(toolkit.learn(load_room(), traces=paths).model) == 7


@pytest.mark.parametrize("reward", ["-0.3", "0.123456789", "20000.7", "123456789"])
def test_float32_rewards_are_compared_at_their_precision(tmp_path, reader, reward):
    narrow = np.float32(reward)
    exact, rounded, neighbor = (
        [START, format_step(extra_fields=f', "reward": {value}')]
        for value in (reward, float(narrow), float(np.nextafter(narrow, np.float32("inf"))))
    )
    domain = load_room(f"reward {{ {reward} }}")
    assert learn_lines(tmp_path, *rounded, *rounded, domain=domain).steps == 2
    assert predict_reward(learn_lines(tmp_path, *exact, *rounded).model) == float(reward)
    assert np.float32(predict_reward(learn_lines(tmp_path, *rounded).model)) == narrow
    for checked_domain in (domain, load_room()):
        with pytest.raises(toolkit.DooError, match=r"t.jsonl:5"):
            learn_lines(tmp_path, *exact, *neighbor, domain=checked_domain)


def test_varying_object_counts_are_replayed_natively(tmp_path, monkeypatch):
    decoded, decode = [], traces.decode_line
    monkeypatch.setattr(traces, "decode_line", lambda line: decoded.append(line) or decode(line))
    monkeypatch.setattr(traces, "DEFERRED_STATE_COUNT", 0)
    starts = [START.replace("[0, 0]", ", ".join(["[0, 0]"] * count)) for count in (1, 2, 3)]
    learned = learn_lines(
        tmp_path, *[f"{format_step()[:-1]}, {start[1:]}" for start in starts] * 100
    )
    assert (learned.episodes, learned.steps, len(decoded)) == (300, 300, 4)


def test_the_memo_is_bounded():
    memo = BoundedMemo(bytes.upper, max_bytes=10_000)
    assert all(memo[b"key %d" % index] == b"KEY %d" % index for index in range(1000))
    assert 0 < len(memo) < 100


def learn_with_reader(domain, path, monkeypatch, is_native):
    use_native(monkeypatch, is_native)
    statistics = TrainingStatistics()
    try:
        model = toolkit.learn(domain, traces=path, statistics=statistics, learn_rewards=True).model
    except toolkit.DooError as error:
        return str(error), statistics.step_count
    return get_observations(model), statistics


@pytest.mark.parametrize("seed", range(4))
def test_both_readers_agree_on_random_domains(tmp_path, monkeypatch, seed):
    text = generate_domain(seed, finite=seed < 2).replace("test large", "problem large")
    domain = toolkit.load_text(text)
    played = [
        *generate_transitions(domain, 60, seed),
        *generate_transitions(domain, 20, seed, "large"),
    ]
    path = write_trace(tmp_path / "t.jsonl", build_records(domain, 2 * played))
    result = learn_with_reader(domain, path, monkeypatch, is_native=True)
    assert result == learn_with_reader(domain, path, monkeypatch, is_native=False)
    assert result[1].step_count == 2 * len(played)


def test_both_readers_agree_on_mutated_lines(tmp_path, monkeypatch):
    """Each mutant follows its original line, so native code processes it first."""
    rng, path = random.Random(0), tmp_path / "t.jsonl"
    start = START.replace("red", "grün")
    lines = [
        format_step(
            '{"x": 2, "y": 1, "tint": "grün", "lit": false}',
            extra_fields=', "reward": -0.2500000005',
        ),
        format_step(
            '[1, 1, "gr\\u00fcn", true]', "2", ', "reward": 10, "terminated": false, ' + start[1:-1]
        ),
        start,
    ]
    fragments = [
        *'{}[]",:.-0159e \t\r\\\0\xff',
        "true",
        "null",
        "1000000001",
        '"next": {}, ',
        "[0, 0]",
    ]
    accepted_count = 0
    for _ in range(MUTANTS):
        mutant = line = rng.choice(lines)
        for _ in range(rng.choice([1, 1, 2])):
            offset = rng.randrange(len(mutant))
            fragment = rng.choice([*fragments, "", "", mutant[offset : offset + 9]])
            mutant = mutant[:offset] + fragment + mutant[offset + rng.choice([0, 1, 1, 4]) :]
        trace = [json.dumps(HEADER), start, lines[0], start, line, start, mutant, start, lines[0]]
        path.write_text("\n".join(trace), encoding="utf-8", newline="")
        result = learn_with_reader(load_room(), path, monkeypatch, is_native=True)
        assert result == learn_with_reader(load_room(), path, monkeypatch, is_native=False), mutant
        accepted_count += not isinstance(result[0], str)
    assert 0 < accepted_count < MUTANTS / 2


def test_a_long_trace_is_read_natively_in_constant_memory(tmp_path, monkeypatch):
    parsed, peaks, parse = [], [], traces.decode_line
    monkeypatch.setattr(
        traces, "decode_line", lambda *arguments: parsed.append(1) or parse(*arguments)
    )
    for episodes in (5_000, 5_000, 50_000):  # the first run also compiles
        lines = f"{START}\n{format_step()}\n{format_step(action='1')}\n" * episodes
        (tmp_path / "t.jsonl").write_text(f"{json.dumps(HEADER)}\n{lines}")
        parsed.clear()
        tracemalloc.start()
        assert toolkit.learn(load_room(), traces=tmp_path / "t.jsonl").steps == 2 * episodes
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(parsed) <= 4 * traces.DEFERRED_STATE_COUNT
    assert peaks[2] < 1.2 * peaks[1]


def test_the_rate_of_a_long_trace_is_reported(doo):
    Path("room.doo").write_text(ROOM, encoding="utf-8")
    Path("t.jsonl").write_text(f"{json.dumps(HEADER)}\n" + f"{START}\n{format_step()}\n" * 10_000)
    status, _, err = doo("learn", "room.doo", "--traces", "t.jsonl")
    assert status == 0 and re.fullmatch(r"read 10,000 steps in [\d.]+ s, [\d,]+ a second\n", err)


def test_the_documented_trace_gives_the_documented_output(doo):
    page = read_page("guides/learning.md", "Learning without the rules")
    Path("robot.doo").write_text(re.search(r"```doo\n(.*?)```", page, re.S)[1])
    Path("robot.jsonl").write_text(re.search(r"```jsonl\n(.*?)```", page, re.S)[1])
    for command, expected in re.findall(r"```console\n\$ doo (.*?)\n(.*?)```", page, re.S):
        result = doo(*command.split())
        assert result.out + result.err == expected
    for code in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(code, {})
