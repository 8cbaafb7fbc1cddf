"""Sends one request 20 times a second until standard input ends, then prints how long each took.

Each goes on a new connection and does not wait for the one before, as with submissions from many users. So a stall
counts for every request that it delays. The arguments are the address and the body.
"""

import http.client
import json
import select
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

SECONDS_APART = 0.05


def timed(url, body, began):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)
    connection.request("POST", "/v1/predict", body.encode())
    response = connection.getresponse()
    answer = response.read()
    connection.close()
    assert response.status == 200, answer
    return time.perf_counter() - began


if __name__ == "__main__":
    timed(*sys.argv[1:], 0)
    print("ready", flush=True)
    with ThreadPoolExecutor(64) as pool:
        sent = [pool.submit(timed, *sys.argv[1:], time.perf_counter())]
        while not select.select([sys.stdin], [], [], SECONDS_APART)[0]:
            sent.append(pool.submit(timed, *sys.argv[1:], time.perf_counter()))
    print(json.dumps([each.result() for each in sent]))
