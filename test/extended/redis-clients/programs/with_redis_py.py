import sys
from concurrent.futures import ThreadPoolExecutor

import redis


def show(*values):
    print(*(value.decode() if isinstance(value, bytes) else value for value in values))


def unless_refused(call):
    try:
        return call()
    except redis.ResponseError:
        return "refused"


url, *keys = sys.argv[1:]
client = redis.Redis.from_url(url)
show(client.ping() and "PONG")
for key in keys:
    show(client.get(key) or "nothing")
    show(client.incr(key), client.incrby(key, 10), client.get(key))
    show(*client.pipeline(transaction=False).incr(key).incrby(key, 5).get(key).execute())
    show(*client.pipeline().incr(key).incr(key).get(key).execute())
    with ThreadPoolExecutor(10) as pool:
        show(len(set(pool.map(client.incr, [key] * 50))), client.get(key))
show(unless_refused(lambda: client.execute_command("NEXT", "default")))
show(unless_refused(lambda: client.set(keys[0], 0) and "OK"))
