"""Seeded random `.doo` files, each with a problem `small` to train on and `large` to test on."""

import random
import re

from support.random_finite import FiniteDomain
from support.random_unbounded import UnboundedDomain


def generate_domain(seed, *, finite=False, hypotheses="none", grid=None):
    """Return the text of a domain.

    By default it uses every form of expression, and is for comparing single steps, some of
    which leave a range. With `finite`, it has at most a few thousand states, never leaves a range,
    and has a positive reward only for the step into the goal. Then:

    - `grid` puts it on a grid or off one; None leaves that to the seed.
    - `hypotheses` is "none" for no blocks, "inside" for blocks that contain the true rules, or
      "outside" for blocks with one defect, named in a `# defect: ...` comment. A run may miss it.
    """
    rng = random.Random(seed)
    if finite:
        return FiniteDomain(rng, grid).generate_text(hypotheses)
    assert hypotheses == "none" and grid is None, "these options need finite=True"
    return UnboundedDomain(rng).generate_text()


def add_unknown_cases(text, seed):
    """Replace the effects of some one-line rules by `Unknown`, and some rewards by `unknown`."""
    rng, lines, in_reward = random.Random(seed), [], False
    for line in text.splitlines():
        in_reward = line.startswith("reward {") or (in_reward and line != "}")
        pattern = r"^(  )\S.*?( on .*| if .*)$" if in_reward else r"^(.* <- ).*?( if .*)$"
        match = re.match(pattern, line)
        head = line[: match.start(2)] if match else ""
        if match and head.count("(") == head.count(")") and rng.random() < 0.3:
            line = f"{match[1]}{'unknown' if in_reward else 'Unknown'}{match[2]}"
        lines.append(line)
    return "\n".join(lines)
