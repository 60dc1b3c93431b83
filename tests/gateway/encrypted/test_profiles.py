import subprocess
import sys

# Prints how many owners SEAL's memory pool has, from the control block of its std::shared_ptr.
OWNERS = """
import ctypes, gc, sys
gc.collect()
library = ctypes.CDLL(sys.modules["Pyfhel.Pyfhel"].__file__)
_, block = (ctypes.c_void_p * 2).in_dll(library, "_ZN4seal4util16global_variables18global_memory_poolE")
print(ctypes.c_int.from_address(block + 8).value)
"""


def owners_after(code):
    return int(subprocess.check_output([sys.executable, "-c", code + OWNERS]))


def test_the_memory_pool_outlasts_both_libraries_that_release_it_at_exit():
    assert owners_after("import Pyfhel") < 2
    assert owners_after("from louver.encrypted.profiles import Cipher; Cipher('tally')") > 2
