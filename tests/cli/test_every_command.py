"""Each form of the language, as the manual's examples use it, goes through each command."""

import json
from pathlib import Path

import pytest

import doo as toolkit
from support.random_texts import read_manual_examples

LEARNABLE_EXAMPLES = [
    text for text in read_manual_examples() if "\ntrain " in text and "\naction " in text
]


def parse_plans(result):
    records = map(json.loads, result.out.splitlines())
    return [(plan["problem"], plan["status"], plan["reward"]) for plan in records]


@pytest.mark.parametrize("text", LEARNABLE_EXAMPLES, ids=lambda text: text[:20])
def test_an_example_is_learned_exported_rendered_and_stepped(doo, text):
    Path("a.doo").write_text(text)
    problem = next(p.name for p in toolkit.load("a.doo").problems if p.role == "train")
    Path("own.doo").write_text(f'import "a.doo"\ntest {problem}\n')
    assert toolkit.learn("own.doo", out="m.json", record="t.jsonl").wrong == 0
    assert toolkit.learn("own.doo", traces="t.jsonl").wrong == 0
    assert doo("show", "m.json", "--domain", "--out", "b.doo").status == 0
    expected = parse_plans(doo("plan", "own.doo", "--json"))
    assert expected and parse_plans(doo("plan", "b.doo", "--json")) == expected
    assert doo("render", "own.doo", "--out", "a.png").status == 0
    env = toolkit.make_env("own.doo")
    env.reset(seed=0)
    assert env.step(0)[0] in env.observation_space
