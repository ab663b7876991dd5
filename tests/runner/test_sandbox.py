import fcntl
import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.runner import COMMAND, sweep, wait_until, write_suite

from benchrun.cell.isolation import landlock

needs_landlock = pytest.mark.skipif(bool(landlock.obstacle()), reason="needs Landlock")


def test_each_cell_has_its_own_group_and_folder_and_no_stdin_or_core(tmp_path):
    workload = """
        import os, resource, sys, tempfile
        def build():
            folder = tempfile.mkdtemp()
            open(os.path.join(folder, "kept"), "w").close()
            os.chmod(folder, 0o500)
            return Case(int, metrics={
                "leads": os.getpgid(0) == os.getpid(),
                "scratch": os.path.dirname(folder),
                "mode": os.stat(os.environ["TMPDIR"]).st_mode & 0o777,
                "stdin": sys.stdin.read(),
                "core": max(resource.getrlimit(resource.RLIMIT_CORE)),
            })
    """
    swept = sweep(write_suite(tmp_path, workload, 'impls = ["a", "b"]'), input="typed")
    first, second = (cell["metrics"] for cell in swept.cells)
    folders = {first.pop("scratch"), second.pop("scratch")}
    assert first == second == {"leads": True, "mode": 0o700, "stdin": "", "core": 0}
    assert len(folders) == 2
    assert not any(map(os.path.exists, folders))


def test_a_cell_collects_its_garbage(tmp_path):
    workload = "import gc\ndef build(): return Case(int, metrics={'collects': gc.isenabled()})"
    assert sweep(write_suite(tmp_path, workload)).cells[0]["metrics"] == {"collects": True}


ACCIDENTS = """
import os, socket, subprocess, tempfile
def build(impl, port):
    kept = os.path.join(os.path.dirname(__file__), "kept.txt")
    {
        "read": lambda: open(kept).read(),
        "scratch": lambda: tempfile.NamedTemporaryFile().write(b"x"),
        "cache": lambda: open(os.path.join(os.environ["TRITON_CACHE_DIR"], "new"), "w"),
        "create": lambda: open(kept + ".new", "w"),
        "truncate": lambda: os.truncate(kept, 0),
        "remove": lambda: os.remove(kept),
        "child": lambda: subprocess.run(["touch", kept + ".child"], check=True),
        "connect": lambda: socket.create_connection(("127.0.0.1", port)),
        "listen": lambda: socket.socket().bind(("127.0.0.1", 0)),
    }[impl]()
    return Case(int)
"""


@needs_landlock
def test_confine_allows_scratch_and_caches_and_nothing_else(tmp_path):
    allowed = ["read", "scratch", "cache"]
    denied = ["create", "truncate", "child", "connect", "listen", "remove"]
    (tmp_path / "kept.txt").write_text("kept")
    env = {"TRITON_CACHE_DIR": str(tmp_path / "cache")}
    with socket.create_server(("127.0.0.1", 0)) as server:
        bench = f"impls = {allowed + denied}\nparams.port = {server.getsockname()[1]}"
        suite = write_suite(tmp_path, ACCIDENTS, bench)
        confined = sweep(suite, "--confine", env=env)
        assert [c["impl"] for c in confined.cells if c["status"] == "ok"] == allowed
        assert confined["read"]["peak_rss_bytes"] > 0
        assert "PermissionError" in confined["connect"]["failure"]["message"]
        assert [path.read_text() for path in tmp_path.glob("kept.*")] == ["kept"]
        chosen = "--set=impl=" + ",".join(denied[:-1])
        assert sweep(suite, chosen, env=env, out=tmp_path / "free").status == 0


def test_confine_refuses_on_a_kernel_without_landlock(tmp_path):
    """A seccomp filter makes the call fail with ENOSYS, as it does on such a kernel."""
    script = """if True:
        import ctypes, os, struct, sys
        steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50000 | 38), (6, 0, 0, 0x7FFF0000)]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *s) for s in steps))
        prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
        assert prctl(38, word(1), word(0), word(0), word(0)) == 0
        assert prctl(22, word(2), struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
        os.execv(sys.argv[1], sys.argv[1:])
    """
    suite = write_suite(tmp_path, "def build(): return Case(int)")
    command = [sys.executable, "-c", script, *COMMAND, suite, "--confine", "--device=cpu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert "has no Landlock" in done.stderr
    assert not (tmp_path / "results").exists()


def test_a_cell_killed_with_a_compile_lock_blocks_nobody(tmp_path):
    workload = """
        import os, signal, time
        from torch.utils.file_baton import FileBaton
        def build(fate):
            baton = FileBaton(os.path.join(os.path.dirname(__file__), "lock"))
            if not baton.try_acquire():
                baton.wait()
            if fate == "with_keeper":
                os.kill(os.getppid(), signal.SIGKILL)
                time.sleep(600)
            if fate == "alone":
                os.kill(os.getpid(), signal.SIGKILL)
            baton.release()
            return Case(int)
    """
    bench = 'axes.fate = ["with_keeper", "lives", "alone"]'
    swept = sweep(write_suite(tmp_path, workload, bench), "--timeout=60")
    assert [cell["status"] for cell in swept.cells] == ["crash", "ok", "crash"]
    assert not Path(tmp_path / "lock").exists()


def test_waiting_for_the_lock_that_this_torch_builds_under_is_not_charged(tmp_path):
    workload = """
        import pathlib
        from torch.utils import cpp_extension
        def build():
            cpp_extension._write_ninja_file_and_build_library = lambda *_, **__: None
            cpp_extension._import_module_from_library = lambda *_: None
            (asking := pathlib.Path(__file__).with_name("asking")).touch()
            cpp_extension.load("slow", [__file__], build_directory=str(asking.parent))
            return Case(int)
    """
    suite = write_suite(tmp_path, workload)
    with ThreadPoolExecutor() as pool:
        # As another cell would hold it, under an old torch and under a new one.
        with open(tmp_path / "lock.benchrun", "w") as old, open(tmp_path / "lock", "w") as new:
            for held in (old, new):
                fcntl.flock(held, fcntl.LOCK_EX)
            swept = pool.submit(sweep, suite, "--timeout=10")
            wait_until((tmp_path / "asking").exists)
            time.sleep(11)
            (tmp_path / "lock").unlink()
        (cell,) = swept.result().cells
    assert (cell["status"], cell["build_s"] > 10) == ("ok", True)


def test_a_cell_killed_inside_a_triton_compile_blocks_nobody(tmp_path):
    workload = """
        import os, signal, triton, triton.language as tl
        from triton.backends.compiler import GPUTarget
        @triton.jit
        def kernel(out):
            tl.store(out, 1.0)
        def build(fate):
            if fate == "killed":  # between writing a cache entry and putting it in place
                os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
            source = triton.compiler.ASTSource(kernel, {"out": "*fp32"})
            compiled = triton.compile(source, target=GPUTarget("cuda", 90, 32))
            return Case(int, metrics={"size": len(compiled.asm["cubin"])})
    """
    suite = write_suite(tmp_path, workload, 'axes.fate = ["killed", "lives"]')
    env = {"TRITON_CACHE_DIR": str(tmp_path / "cache"), "TRITON_INTERPRET": "0"}
    killed, lives = sweep(suite, "--timeout=120", env=env).cells
    assert (killed["status"], lives["status"]) == ("crash", "ok")
    assert lives["metrics"]["size"] > 0
