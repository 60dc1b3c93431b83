import os
import subprocess
import sys
import tempfile

from louver.pipeline.spill import Spill

KILLED = """
import os
from louver.pipeline.spill import Spill
(Spill().path / "rows").write_text("real")
os.kill(os.getpid(), 9)
"""


def test_the_next_gateway_clears_a_killed_one_s_spill_and_not_a_running_one_s(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    running = Spill()
    subprocess.run([sys.executable, "-c", KILLED], env=os.environ | {"TMPDIR": str(tmp_path)}, check=False)
    assert len(list(tmp_path.glob("*/rows"))) == 1
    Spill().close()
    assert list(tmp_path.iterdir()) == [running.path]
    running.close()
