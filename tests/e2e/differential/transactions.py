from .draw import GENERATORS, Steps, generates

CONTROL = ("multi", "exec", "discard", "watch", "unwatch")


def some_commands(draw, most):
    others = [each for name, each in GENERATORS.items() if name not in CONTROL]
    return [command for _ in range(draw.randint(0, most)) for command in draw.commands(others)]


@generates("multi", weight=8)
def transaction(draw):
    stray = draw.maybe(draw.choice([["multi"], ["watch", "k"], ["unwatch"], ["exec", "now"],
                                    ["nosuchcommand", 1]]), share=0.1)
    return Steps([["multi"], *some_commands(draw, draw.choice([3, 12])), *stray,
                  ["exec" if draw.chance(0.9) else "discard"]])


@generates("watch", weight=25)
def watched_transaction(draw):
    """Watches the words of the commands that come next, to see just which of them are changes."""
    between = some_commands(draw, 2)
    names = [word for command in between for word in command[1:3] if len(word) < 3000]
    return Steps([["watch", names, draw.maybe(draw.key(draw.family()))], *between,
                  *draw.maybe(["unwatch"], share=0.05), *transaction(draw)])


@generates("exec", "discard", "unwatch", weight=1)
def alone(draw):
    return []
