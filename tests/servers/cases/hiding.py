"""A server whose error replies mislead: some bugs read like refusals, and a refusal reads like a bug."""

from small import RpcError, Server, text

PRICES = {"tea": 3}
SMALL = {"type": "integer", "minimum": 0, "maximum": 9}


def price(item):
    return str(PRICES[item])  # price


def seat(row):
    free = {0: None}.get(row, [1])
    return str(free[0])  # seat


def share(people):
    return str(12 / people)  # share


def last(count):
    return str(list(range(count))[-1])  # last


def pick(place):
    if place > 5:
        raise IndexError("list index out of range")
    return "picked"


def split(parts):
    if not parts:
        raise ValueError("division by zero")
    return str(12 / parts)


def rank(score):
    try:
        return "abc"[score]
    except IndexError as error:
        raise RpcError(-32603, str(error)) from None


class StuckError(RpcError):
    def __str__(self):
        return self.args[1]


def close(door):
    raise StuckError(-32603, "That door stays open")


def add(handler, words, **fields):
    def tool(**arguments):
        try:
            return handler(**arguments)
        except Exception as error:
            return text(words.format(error), error=True)

    server.tool(handler.__name__, tool, **fields)


server = Server()
add(price, "Ask at the till: {}", item={"type": "string", "default": "tea"})
add(seat, "Something went wrong", row=SMALL)
add(share, "Error: {}", people=SMALL)
add(last, "Error: {}", count=SMALL)
add(pick, "Error: {}", place=SMALL)
add(split, "Error: {}", parts=SMALL)
server.tool("rank", rank, score=SMALL)
server.tool("close", close, door=SMALL)
server.run()
