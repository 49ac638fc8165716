"""Random damage to bytes and to protobuf messages."""

import contextlib

# Sizes are either small or beyond the limits, since those in between are merely slow.
NUMBERS = [0, 1, -1, 2, -2, 3, 7, 20, 21, 101, 255, 2**40, 2**63 - 1, -(2**63)]
WORDS = [
    "",
    "x",
    "^x",
    "x:9",
    "x:-1",
    "x:y:0",
    ":",
    "a/b",
    "\0",
    "é",
    "../y",
    "T",
    "Const",
    "While",
]


def mutate_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        patch = rng.choice([rng.randbytes(1), b"\0", b"\xff" * 4, b"", data[other : other + 8]])
        data[at : at + rng.choice([len(patch), len(patch), 1, 0])] = patch
    return bytes(data[: rng.randint(0, len(data))] if rng.random() < 0.1 else data)


def mutate_message(message, rng):
    """A copy that still parses, with a few fields cleared, repeated or given odd values."""
    message = type(message).FromString(message.SerializeToString())
    parts = list(_parts(message))
    words = [x for part in parts for _, x in part.ListFields() if isinstance(x, str)]
    for part in rng.choices(parts, k=rng.randint(1, 3)):
        present = [field for field, _ in part.ListFields()]
        fields = present if present and rng.random() < 0.7 else list(part.DESCRIPTOR.fields)
        with contextlib.suppress(IndexError, TypeError, ValueError):  # The field cannot hold it.
            _mutate_field(part, rng.choice(fields), rng.choice([WORDS, words or WORDS]), rng)
    return message


def _parts(message):
    yield message
    for field, value in message.ListFields():
        if hasattr(value, "keys"):
            children = [value[key] for key in sorted(value)]
        else:
            children = value if field.is_repeated else [value]
        for child in children:
            if hasattr(child, "ListFields"):
                yield from _parts(child)


def _mutate_field(part, field, words, rng):
    value, word = getattr(part, field.name), rng.choice(words)
    odd = {field.TYPE_STRING: word, field.TYPE_BYTES: rng.choice([word.encode(), b"\xff"])}
    new = odd.get(field.type, rng.choice(NUMBERS))
    if rng.random() < 0.2:
        part.ClearField(field.name)
    elif hasattr(value, "keys"):
        del value[rng.choice(sorted(value))]
    elif field.is_repeated:
        if value and not field.message_type and rng.random() < 0.5:
            value[rng.randrange(len(value))] = new
            return
        if value and rng.random() < 0.5:
            del value[rng.randrange(len(value))]
        if rng.random() < 0.7:
            value.append(rng.choice(value) if field.message_type else new)
    elif field.message_type:
        value.SetInParent()
    else:
        setattr(part, field.name, new)


def mutate(message, rng):
    if rng.random() < 0.3:
        return mutate_bytes(message.SerializeToString(deterministic=True), rng)
    return mutate_message(message, rng).SerializeToString()
