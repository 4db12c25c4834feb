"""Damaging a valid input, so that it is nearly valid."""


def damaged(random, data, pieces):
    """Return `data` with a few spans or lines changed. `pieces` are bytes that mean something to the parser."""
    for _ in range(random.randint(1, 4)):
        if random.random() < 0.3:
            data = _with_a_line_changed(random, data)
        else:
            data = _with_a_span_changed(random, data, pieces)
    return data


def _with_a_line_changed(random, data):
    """Drop, move or repeat one line."""
    lines = data.split(b"\n")
    line = lines.pop(random.randrange(len(lines)))
    for _ in range(random.randint(0, 2)):
        lines.insert(random.randint(0, len(lines)), line)
    return b"\n".join(lines)


def _with_a_span_changed(random, data, pieces):
    start = random.randint(0, len(data))
    end = start + random.choice([0, 0, 1, 1, 2, 5, 20])
    elsewhere = random.randint(0, len(data))
    copied = data[elsewhere : elsewhere + random.randint(1, 30)]
    new = random.choice([b"", copied, random.randbytes(1), random.choice(pieces), random.choice(pieces)])
    return data[:start] + new + data[end:]
