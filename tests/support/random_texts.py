"""Valid `.doo` texts, and seeded mutations of them."""

import re

from doo.dsl.support.files import SHIPPED_DOMAINS_DIRECTORY
from support.manual import read_code_blocks

EDGE_CASE_TOKENS = [
    "",
    "0",
    "99",
    "0.5",
    "me",
    "any",
    "all",
    "goal",
    "true",
    "\0",
    "é",
    '"',
    "\t",
    "\n",
]


def read_shipped_texts():
    return [
        path.read_text(encoding="utf-8") for path in sorted(SHIPPED_DOMAINS_DIRECTORY.glob("*.doo"))
    ]


def read_manual_examples():
    return read_code_blocks("reference/language.md", "doo")


def mutate_text(text, rng):
    words = re.findall(r'"""|\w+|\s+|.', text)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        index = rng.choice([i for i, word in enumerate(words) if word != " "])
        similar = [word for word in words if word.isalnum() == words[index].isalnum()]
        inserted = f"{words[index]} {rng.choice(words)}"
        words[index] = rng.choice(
            [*rng.choices(similar, k=2), rng.choice(EDGE_CASE_TOKENS), inserted]
        )
    return "".join(words[: rng.randrange(len(words))] if rng.random() < 0.03 else words)
