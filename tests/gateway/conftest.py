from contextlib import ExitStack, closing

import pytest

from testbed.embedded import Embedded


@pytest.fixture(scope="module")
def gateways(tmp_path_factory):
    """A function from a policy's text to a gateway in this process."""
    with ExitStack() as stack:

        def gateway(policy, state=None):
            return stack.enter_context(closing(Embedded(tmp_path_factory.mktemp("gateway"), policy, state)))

        yield gateway
