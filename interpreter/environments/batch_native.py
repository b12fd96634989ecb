"""Steps and resets the environments of an arena (see `arena.py`), and writes their observations."""

from __future__ import annotations

from doo.interpreter.compiler.jit import alwaysinline, noinline
from doo.interpreter.compiler.memory import I32, I64, U8, Record, prefetch
from doo.interpreter.compiler.state_native import (
    END,
    FIRST,
    GRID,
    X_MASK,
    Y_MASK,
    Y_SHIFT,
    X,
    Y,
    get_cell_index,
)
from doo.interpreter.environments.initial_states_native import (
    InitialStateSampler,
    mix_bits,
    sample_initial_state,
)
from doo.interpreter.environments.observations_native import (
    CACHED_SECTION,
    EncoderRecord,
    encode_observations,
    get_env_offset,
)
from doo.interpreter.planning.state_store_native import MAX_SLICE_WORK
from doo.interpreter.simulation.step_native import (
    CONTINUE,
    FIRST_SEARCH_RESULT,
    GOAL,
    TERMINAL,
    StepContext,
    apply_action,
    swap_changes,
)

PLACEMENT_FAILED, INVALID_ACTION, UNOBSERVABLE, PAUSED = range(
    FIRST_SEARCH_RESULT, FIRST_SEARCH_RESULT + 4
)

# Environments are stepped in groups, each sorted by action to help branch prediction.
GROUP_SIZE, BUCKET_COUNT = 512, 16
PREFETCH_DISTANCE, CACHE_LINE = 4, 16  # in environments, and in cells

SEGMENT_HEADER_SIZE = CACHED_SECTION + 1  # the cells before a segment's rows
OWN_BLOCK, OWN_ROWS, OWN_GRID, OWN_SIZE = range(4)


class BatchRecord(Record):
    context: StepContext
    sampler: InitialStateSampler
    encoder: EncoderRecord
    env_count: int
    own_layout: I64  # see Arena
    own_class_count: int
    varied_blocks: I64
    varied_class_count: int
    prefetch_row_offset: int  # in a region, of the object to prefetch around; 0 disables it
    step_limit: int
    # One for each environment.
    actions: I64
    reward_units: I64
    elapsed_steps: I64
    rng_states: I64
    terminated: U8
    truncated: U8
    succeeded: U8
    order: I32
    buckets: I32
    cursor: int  # the next index into `order`, or the next environment to reset
    failed_env: int  # the environment at which a call stopped
    failed_placement: int  # the script offset of the placement, after PLACEMENT_FAILED


@alwaysinline
def select_environment(batch: BatchRecord, env: int) -> None:
    """Point the state's blocks at the objects of environment `env`."""
    state, env_offset = batch.context.state, get_env_offset(batch.encoder, env)
    for index in range(batch.own_class_count):
        layout = batch.own_layout[OWN_SIZE * index :]
        block, first = state[layout[OWN_BLOCK] :], env_offset + layout[OWN_ROWS]
        block[FIRST], block[END] = first, first + state[env_offset + index]
        block[GRID] = env_offset + layout[OWN_GRID]
    for index in range(batch.varied_class_count):
        block, segment = (
            state[batch.varied_blocks[index] :],
            state[state[env_offset + batch.own_class_count + index] :],
        )
        block[FIRST], block[END], block[GRID] = segment[FIRST], segment[END], segment[GRID]
        block[X_MASK], block[Y_MASK], block[Y_SHIFT] = (
            segment[X_MASK],
            segment[Y_MASK],
            segment[Y_SHIFT],
        )


@alwaysinline
def prefetch_environments(batch: BatchRecord, upcoming_envs: I32) -> None:
    """Prefetch in three stages: regions, their segments, then grid cells near the agent."""
    state, encoder = batch.context.state, batch.encoder
    third_offset, second_offset = (
        get_env_offset(encoder, upcoming_envs[3 * PREFETCH_DISTANCE]),
        get_env_offset(encoder, upcoming_envs[2 * PREFETCH_DISTANCE]),
    )
    first_offset = get_env_offset(encoder, upcoming_envs[PREFETCH_DISTANCE])
    for line in range(3):
        prefetch(state, third_offset + line * CACHE_LINE)
    x, y = (
        state[first_offset + batch.prefetch_row_offset + X],
        state[first_offset + batch.prefetch_row_offset + Y],
    )
    for index in range(batch.own_class_count, batch.own_class_count + batch.varied_class_count):
        prefetch(state, state[second_offset + index])
        prefetch(state, state[second_offset + index] + SEGMENT_HEADER_SIZE)
        for row in range(y - 1, y + 2):
            prefetch(state, get_cell_index(state, state[first_offset + index], x, row))


def store_block_headers(batch: BatchRecord, env: int) -> None:
    """After a reset, store the block fields that `select_environment` reads."""
    state, env_offset = batch.context.state, get_env_offset(batch.encoder, env)
    for index in range(batch.own_class_count):
        block = batch.own_layout[OWN_SIZE * index + OWN_BLOCK]
        state[env_offset + index] = state[block + END] - state[block + FIRST]
    for index in range(batch.varied_class_count):
        state[env_offset + batch.own_class_count + index] = (
            state[batch.varied_blocks[index] + FIRST] - SEGMENT_HEADER_SIZE
        )


def seed_generators(batch: BatchRecord, mask: U8) -> None:
    """Hash each seed, so that consecutive seeds give independent streams."""
    for env in range(batch.env_count):
        if mask[env]:
            batch.rng_states[env] = mix_bits(batch.rng_states[env])


@noinline
def restart_episode(batch: BatchRecord, env: int) -> int:
    sampler, state = batch.sampler, batch.context.state
    sampler.rng_state = batch.rng_states[env]
    batch.failed_placement = sample_initial_state(sampler, state)
    batch.rng_states[env] = sampler.rng_state
    store_block_headers(batch, env)
    batch.elapsed_steps[env], batch.reward_units[env] = 0, 0
    batch.terminated[env], batch.truncated[env], batch.succeeded[env] = 0, 0, 0
    return PLACEMENT_FAILED if batch.failed_placement else CONTINUE


def restart_environment(batch: BatchRecord, env: int) -> int:
    select_environment(batch, env)
    return restart_episode(batch, env)


def reset_range(batch: BatchRecord, mask: U8, observe_all: int, end: int, out: U8) -> int:
    """Reset and observe the chosen environments, from the cursor up to `end`."""
    for env in range(batch.cursor, end):
        if mask[env]:
            select_environment(batch, env)
            if restart_episode(batch, env):
                return PLACEMENT_FAILED
        if mask[env] or observe_all:
            encode_observations(batch.encoder, batch.context.state, env, env + 1, out)
    batch.cursor = end
    return CONTINUE


def step_single(batch: BatchRecord, action: int, out: U8) -> int:
    """Step a batch of one environment, which is always the selected one."""
    result = apply_action(batch.context, action)
    encode_observations(batch.encoder, batch.context.state, 0, 1, out)
    if batch.encoder.fault:
        swap_changes(batch.context)  # undo the step
        return UNOBSERVABLE
    return result


def step_range(batch: BatchRecord, end: int, out: U8) -> int:
    """Step from the cursor up to `end`. An environment whose episode has ended is reset."""
    if batch.cursor < 0 and sort_by_action(batch):
        return INVALID_ACTION
    context = batch.context
    for position in range(batch.cursor, end):
        if context.work > MAX_SLICE_WORK:  # return so that Python can handle SIGINT
            batch.cursor = position
            return PAUSED
        if batch.prefetch_row_offset and position + 3 * PREFETCH_DISTANCE < batch.env_count:
            prefetch_environments(batch, batch.order[position:])
        env = batch.order[position]
        select_environment(batch, env)
        if batch.terminated[env] | batch.truncated[env]:
            result = restart_episode(batch, env)
        else:
            result = apply_action(context, batch.actions[env])
            if result <= TERMINAL:
                batch.reward_units[env] = context.reward
                batch.elapsed_steps[env] += 1
                batch.terminated[env], batch.succeeded[env] = result != CONTINUE, result == GOAL
                batch.truncated[env] = batch.elapsed_steps[env] >= batch.step_limit
        if result > TERMINAL:
            batch.cursor, batch.failed_env = position, env
            return result
        if position & GROUP_SIZE - 1 == GROUP_SIZE - 1 or position + 1 == batch.env_count:
            encode_observations(
                batch.encoder, context.state, position & -GROUP_SIZE, position + 1, out
            )
    batch.cursor = end
    return CONTINUE


@noinline
def sort_by_action(batch: BatchRecord) -> int:
    """Counting-sort each group by action. Returns 1 if an action is out of range."""
    actions, buckets = batch.actions, batch.buckets
    for first in range(0, batch.env_count, GROUP_SIZE):
        end = min(first + GROUP_SIZE, batch.env_count)
        for bucket in range(BUCKET_COUNT):
            buckets[bucket] = 0
        for env in range(first, end):
            if not 0 <= actions[env] < batch.context.action_count:
                batch.failed_env = env
                return 1
            buckets[actions[env] & BUCKET_COUNT - 1] += 1
        position = first
        for bucket in range(BUCKET_COUNT):
            position, buckets[bucket] = position + buckets[bucket], position
        for env in range(first, end):
            batch.order[buckets[actions[env] & BUCKET_COUNT - 1]] = env
            buckets[actions[env] & BUCKET_COUNT - 1] += 1
    batch.cursor = 0
    return 0
