"""Seeded generators of large problems, as `.doo` text with a training problem and one test."""

from random import Random

DIRECTIONS = "enum Dir(dx, dy) { North(0, 1), East(1, 0), South(0, -1), West(-1, 0) }"


def generate_taxi(side, passenger_count, seed):
    """Straight walls that never touch, so that every square is reachable."""
    rng = Random(seed)
    rows = [
        ["+" if not x % 2 and not y % 2 else " " for x in range(2 * side + 1)]
        for y in range(2 * side + 1)
    ]
    for index in range(1, 2 * side, 2):
        rows[0][index] = rows[-1][index] = "-"
        rows[index][0] = rows[index][-1] = "|"
    used = set()
    for _ in range(side * side // 12):
        x, y = rng.randrange(1, side), rng.randrange(1, side)
        dx, dy = rng.choice([(1, 0), (0, 1)])
        corners = [(x + i * dx, y + i * dy) for i in range(rng.randint(2, 6))]
        if max(corners[-1]) < side and used.isdisjoint(corners):
            used.update(corners)
            for corner_x, corner_y in corners[:-1]:
                rows[2 * corner_y + dy][2 * corner_x + dx] = "-" if dx else "|"
    symbols = "T" + "DDD" + "P" * passenger_count
    for symbol, square in zip(symbols, rng.sample(range(side * side), len(symbols)), strict=True):
        rows[square // side * 2 + 1][square % side * 2 + 1] = symbol
    return f'import "taxi.doo"\ntest big {{ {format_map(rows)} }}\n'


def generate_lights_out(side, seed):
    rng, lit = Random(seed), set()
    squares = [(x, y) for y in range(1, side + 1) for x in range(1, side + 1)]
    for x, y in squares:
        if rng.random() < 0.5:
            lit ^= {(x, y), (x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)}
    lights = "; ".join(
        f"Light(x = {x}, y = {y}, on = {str((x, y) in lit).lower()})" for x, y in squares
    )
    return f"""
        class Light {{ x, y: int, on: bool }}
        predicate Near(me: Light, i in 1..{side}, j in 1..{side}) =
          abs(me.x - i) + abs(me.y - j) <= 1
        action Press(i in 1..{side}, j in 1..{side}) {{ Light.on <- Flip(1) if Near(i, j) }}
        goal forall l: Light holds not l.on
        train full {{ Light(x = x, y = y, on = true) for x in 1..{side}, y in 1..{side} }}
        test big {{ {lights} }}
    """


def generate_sliding_puzzle(side, seed):
    """A uniformly random solvable position."""
    rng, count = Random(seed), side * side
    while True:
        tiles = rng.sample(range(1, count + 1), count)
        inversions = sum(a > b for i, a in enumerate(tiles) for b in tiles[i + 1 :])
        if (inversions + sum(divmod(tiles.index(count), side))) % 2 == 0:
            break
    objects = [
        f"Home(x = x, y = y, number = x + {side} * (y - 1)) for x in 1..{side}, y in 1..{side}"
    ]
    for index, number in enumerate(tiles):
        position = f"x = {index % side + 1}, y = {index // side + 1}"
        objects.append(
            f"Gap({position})" if number == count else f"Tile({position}, number = {number})"
        )
    return f'import "sliding-puzzle.doo"\ntest big {{ {"; ".join(objects)} }}\n'


def generate_pac_man(width, height, seed):
    """Pellets pay 10, and two ghosts patrol their rows."""
    rng = Random(seed)
    rows = [["#"] * width for _ in range(height)]
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            is_wall = y % 2 == 0 and x % 3 != 1 and x < width - 2 and rng.random() < 0.8
            rows[y][x] = "#" if is_wall else "."
    rows[1][1], rows[3][width // 2], rows[height - 2][width - 3] = "@", "G", "G"
    training_map = format_map(["#######", "#@....#", "#.#.#.#", "#..G..#", "#######"])
    return f"""
        {DIRECTIONS}
        class Player {{ x, y: int }}
        class Ghost {{ x, y: int, eastward: bool = true }}
        class Pellet {{ x, y: int, eaten: bool = false }}
        class Wall {{ x, y: int }}
        predicate Blocked(me: Player | Ghost, d: Dir) = exists Wall at me + d
        predicate Entered(me: Pellet, d: Dir) = exists Player at me - d
        predicate Eats(d: Dir) = exists p: Player where exists f: Pellet at p + d where not f.eaten
        action Move(d: Dir) {{
          Player.x, Player.y <- Rel(d.dx), Rel(d.dy) if not Blocked(d)
          Pellet.eaten <- Set(true) if Entered(d)
          Ghost.x <- Rel(1) if me.eastward and not Blocked(East)
          Ghost.x <- Rel(-1) if not me.eastward and not Blocked(West)
          Ghost.eastward <- Flip(1)
            if me.eastward and Blocked(East) or not me.eastward and Blocked(West)
        }}
        goal forall f: Pellet holds f.eaten
        terminal exists p: Player where exists Ghost at p
        reward {{ 10 on Move(d: Dir) if Eats(d); -1 }}
        legend {{ "#" = Wall; "@" = Player; "G" = Ghost; "." = Pellet }}
        train small {{ {training_map} }}
        test big {{ {format_map(rows)} }}
    """


def generate_elevator(floor_count, passenger_count, seed):
    rng = Random(seed)
    trips = [rng.sample(range(1, floor_count + 1), 2) for _ in range(passenger_count)]
    riders = "; ".join(f"Rider(origin = {a}, target = {b})" for a, b in trips)
    return f"""
        class Lift {{ floor: int }}
        class Rider {{ origin, target: int, inside: bool = false, served: bool = false }}
        predicate AtOrigin(me: Rider) = exists l: Lift where l.floor == me.origin
        predicate AtTarget(me: Rider) = exists l: Lift where l.floor == me.target
        action Up {{ Lift.floor <- Rel(1) if me.floor < {floor_count} }}
        action Down {{ Lift.floor <- Rel(-1) if me.floor > 1 }}
        action Open {{
          Rider.inside <- Set(true) if AtOrigin
          Rider.served <- Set(true) if AtTarget and me.inside
        }}
        goal forall r: Rider holds r.served
        train small {{
          Lift(floor = 1)
          Rider(origin = 2, target = 3), Rider(origin = {floor_count}, target = 1)
          Rider(origin = 0, target = 2)
        }}
        test big {{ Lift(floor = 1); {riders} }}
    """


def format_map(rows):
    return 'map """\n' + "\n".join(map("".join, rows)) + '\n"""'
