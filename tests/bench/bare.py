"""The least that a Python client can do with our libraries: send, decode, and record in hdrh.

    bare.py SECS IN_FLIGHT TAIL (PORT HEAD | -- COMMAND...)

It has no timeouts, errors, sessions or event streams. It prints its calls a second.
"""

import asyncio
import itertools
import os
import subprocess
import sys
import time

import httptools
import msgspec
import uvloop
from hdrh.histogram import HdrHistogram


class Result(msgspec.Struct, gc=False):
    isError: bool = False


class Reply(msgspec.Struct, gc=False):
    id: int
    result: Result


secs, in_flight, tail = float(sys.argv[1]), int(sys.argv[2]), sys.argv[3].encode()
decode, clock, ids = msgspec.json.Decoder(Reply).decode, time.monotonic_ns, itertools.count(10**9)
histogram = HdrHistogram(1, 3_600_000_000, 3)
record = histogram.record_value
OPENING = b'{"jsonrpc":"2.0","id":'


class Connection(asyncio.Protocol):
    def __init__(self, head):
        self.head = head
        self.data_received = httptools.HttpResponseParser(self).feed_data

    def connection_made(self, transport):
        self.write = transport.write

    def send(self):
        self.id, self.sent = next(ids), clock()
        self.write(b"%b%d%b" % (self.head, self.id, tail))

    def on_body(self, body):
        reply = decode(body)
        assert reply.id == self.id and not reply.result.isError
        record((clock() - self.sent) // 1000)
        self.send()


async def over_http(loop, port, head):
    head = head.encode() + OPENING
    made = [
        await loop.create_connection(lambda: Connection(head), "127.0.0.1", int(port))
        for _ in range(in_flight)
    ]
    for _, connection in made:
        connection.send()


async def over_stdio(loop, _, *command):
    server = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    to_server, from_server, line, sent, rest = (
        server.stdin.fileno(),
        server.stdout.fileno(),
        OPENING + b"%d%b\n",
        {},
        b"",
    )

    def read():
        nonlocal rest
        *lines, rest = (rest + os.read(from_server, 65536)).split(b"\n")
        now, out = clock(), []
        for each in lines:
            reply = decode(each)
            assert not reply.result.isError
            record((now - sent.pop(reply.id)) // 1000)
            sent[request_id := next(ids)] = now
            out.append(line % (request_id, tail))
        os.write(server.stdin.fileno(), b"".join(out))

    sent.update((next(ids), clock()) for _ in range(in_flight))
    loop.add_reader(from_server, read)
    os.write(to_server, b"".join(line % (request_id, tail) for request_id in sent))


async def main():
    await (over_stdio if sys.argv[4] == "--" else over_http)(asyncio.get_running_loop(), *sys.argv[4:])
    began = time.monotonic()
    await asyncio.sleep(secs)
    print(histogram.get_total_count() / (time.monotonic() - began), flush=True)
    os._exit(0)


uvloop.run(main())
