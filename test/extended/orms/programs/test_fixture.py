import json
from urllib.request import ProxyHandler, Request, build_opener

import pytest


@pytest.mark.parametrize("attempt", [1, 2])
def test_each_test_counts_from_the_start(idmint, attempt):
    request = Request(f"http://{idmint['http']}/v1/keyspaces/users/ids", method="POST")
    assert json.load(build_opener(ProxyHandler({})).open(request)) == {"ids": ["100"]}
